"""One streamed request through the `anthropic` SDK."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from ..clock import Clock
from ..errors import UsageError
from ..processes.tuning import import_without_collecting
from ..text import Json
from .client import AttemptFailed, Bill
from .models import provider
from .throttle import WIDEST

NO_CREDENTIALS = (
    "no credentials: set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN for a gateway, or "
    "CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX or CLAUDE_CODE_USE_FOUNDRY for a cloud). "
    "With a subscription, set CLAUDE_CODE_OAUTH_TOKEN and pass --eval-engine claude-code. "
    "To play back saved replies for free, pass --eval-replay."
)
CHARACTERS_PER_TOKEN = 4
_STREAM_ERRORS = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


def connect(environ: Mapping[str, str]) -> Any:
    """The SDK client that Claude Code's usual variables choose."""
    cloud = provider(environ)

    def get(name: str) -> str | None:
        return environ.get(name, "").strip() or None

    key = get("ANTHROPIC_API_KEY")
    token = get("ANTHROPIC_AUTH_TOKEN")
    if cloud == "anthropic" and not (key or token):
        raise UsageError(NO_CREDENTIALS)
    variable = f"ANTHROPIC_{cloud.upper()}_BASE_URL".replace("_ANTHROPIC", "")
    url = get(variable)
    if url and not re.match(r"https?://[^/\s]", url):
        raise UsageError(f"{variable} must start with https:// or http://")
    if not re.fullmatch("[ -~]*", token or key or ""):
        raise UsageError("the API key holds a line break or a stray character; copy it again")
    import_without_collecting("anthropic")
    import anthropic
    import httpx2

    limits = httpx2.Limits(max_connections=WIDEST, max_keepalive_connections=WIDEST)
    common: Json = {
        "max_retries": 0,
        "timeout": httpx2.Timeout(600, connect=30),
        "http_client": anthropic.DefaultAsyncHttpxClient(limits=limits),
        "base_url": url,
    }
    try:
        if cloud == "bedrock":
            import botocore  # type: ignore  # noqa: F401  # else the first request would miss it

            return anthropic.AsyncAnthropicBedrock(
                aws_region=get("AWS_REGION") or get("AWS_DEFAULT_REGION") or "us-east-1", **common
            )
        if cloud == "vertex":
            import google.auth  # type: ignore  # noqa: F401

            project = get("ANTHROPIC_VERTEX_PROJECT_ID") or get("GOOGLE_CLOUD_PROJECT")
            common |= {"project_id": project} if project else {}
            return anthropic.AsyncAnthropicVertex(
                region=get("CLOUD_ML_REGION") or "global", **common
            )
        if cloud == "foundry":
            return anthropic.AsyncAnthropicFoundry(
                api_key=get("ANTHROPIC_FOUNDRY_API_KEY"),
                resource=None if common["base_url"] else get("ANTHROPIC_FOUNDRY_RESOURCE"),
                **common,
            )
    except ImportError:
        raise UsageError(f"{cloud} needs the extra `{cloud}` of pytest-plugineval") from None
    except (anthropic.AnthropicError, ValueError) as error:
        raise UsageError(f"{cloud} is not set up: {error}") from None
    return anthropic.AsyncAnthropic(api_key=None if token else key, auth_token=token, **common)


class MessagesApi:
    """The backend that speaks to the Messages API, directly or through a cloud."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._sdk = connect(environ)

    async def send(self, request: Json, clock: Clock, bill: Bill) -> Json:
        import anthropic
        import httpx2

        reply = _Reply()
        try:
            # Plain JSON both ways: `messages.stream` would walk the whole conversation through
            # its types on every turn, and build a model for every event.
            stream = await self._sdk.post(
                "/v1/messages",
                body=request | {"stream": True},
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with stream:
                async for event in stream:
                    reply.take(event)
            return reply.finished()
        except anthropic.APIStatusError as error:
            raise _refusal(error) from None
        except (anthropic.APIError, httpx2.HTTPError, LookupError, ValueError) as error:
            cause = error.__cause__ or error
            raise AttemptFailed(str(cause) or type(cause).__name__) from None
        except Exception as error:
            # Each cloud's library has its own way to lack credentials.
            is_login = type(error).__module__.startswith(("botocore", "google"))
            raise AttemptFailed(
                f"{type(error).__name__}: {error}", 401 if is_login else 400
            ) from None
        finally:
            usage = reply.usage
            if usage:
                bill(usage)

    async def close(self) -> None:
        await self._sdk.close()


def _refusal(error: Any) -> AttemptFailed:
    detail = error.body.get("error") if isinstance(error.body, dict) else None
    detail = detail if isinstance(detail, dict) else {}
    status = error.status_code
    if status == 200:  # an error event in mid-stream
        status = _STREAM_ERRORS.get(detail.get("type", ""), 500)
    wait = 0.0
    with contextlib.suppress(ValueError):
        wait = float(error.response.headers.get("retry-after", 0))
    return AttemptFailed(detail.get("message") or error.message, status, wait)


class _Reply:
    """Puts a message together from its stream."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    @property
    def usage(self) -> Json:
        usage: Json = self._message.get("usage", {})
        if not usage or self._message.get("stop_reason"):
            return usage
        # The output is counted only at a stream's end, yet one that breaks off is paid for too.
        written = sum(len(piece) for pieces in self._pieces.values() for piece in pieces)
        estimate = written // CHARACTERS_PER_TOKEN
        return usage | {"output_tokens": max(usage.get("output_tokens") or 0, estimate)}

    def take(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self._message = {"usage": {}} | event["message"] | {"content": []}
            case "content_block_start":
                self._message["content"].append(event["content_block"])
            case "content_block_delta":
                for key, piece in event["delta"].items():
                    if key != "type" and isinstance(piece, str):
                        self._pieces.setdefault((event["index"], key), []).append(piece)
            case "message_delta":
                self._message |= event["delta"]
                counts = event.get("usage") or {}
                self._message["usage"] |= {k: v for k, v in counts.items() if v is not None}

    def finished(self) -> Json:
        if not self._message:
            raise ValueError("the reply held no message; check the base URL and any proxy")
        stop = self._message.get("stop_reason")
        if not stop:
            raise ValueError("the stream ended early")
        content = self._message["content"]
        for (index, key), pieces in self._pieces.items():
            text = "".join(pieces)
            if key != "partial_json":
                content[index][key] = (content[index].get(key) or "") + text
            elif text:
                try:
                    content[index]["input"] = json.loads(text)
                except ValueError:
                    if stop == "tool_use":
                        raise
                    content[index] = None  # cut off by max_tokens or a refusal
        return self._message | {"content": [block for block in content if block]}
