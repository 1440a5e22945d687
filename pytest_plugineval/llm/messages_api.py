"""One streamed request through the `anthropic` SDK."""

import contextlib
import errno
import math
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ..text import Json
from .backend import Watch
from .connection import connect
from .failures import AttemptFailed, OutOfFiles, Stalled
from .providers import provider
from .stream import StreamedReply

_CONNECT_SECONDS = 30
# Bedrock sends no pings, so there a model that thinks is as silent as a dead connection.
_SILENCE_WITHOUT_PINGS_SECONDS = 600
_CLOUD_VERSIONS = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}
_LOGIN_LIBRARIES = ("botocore", "google", "azure")
_STREAM_ERRORS = {
    "invalid_request_error": 400,
    "validationException": 400,
    "billing_error": 402,
    "rate_limit_error": 429,
    "throttlingException": 429,
    "overloaded_error": 529,
}


class MessagesApi:
    """The backend that speaks to the Messages API, directly or through a cloud.

    A request with the key `extra_headers` is one of Claude Code's, and is sent with those headers.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._sdk = connect(environ)
        self._cloud = provider(environ)

    async def send(self, request: Json, watch: Watch) -> Json:
        import anthropic

        reply = StreamedReply(request["max_tokens"])
        silence = self._longest_silence(watch)
        try:
            watch.sent()
            # Plain JSON both ways: `messages.stream` would walk the whole conversation through
            # its types on every turn, and build a model for every event.
            stream = await self._post(
                "/v1/messages",
                request | {"stream": True},
                silence,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            watch.heard(stream.response.headers)
            async with stream:
                async for event in stream:
                    reply.take(event)
                    if event["type"] == "message_start":
                        watch.opened()
                    elif event["type"] != "ping":
                        watch.progressed()
                    if watch.enough_text and reply.has_said(watch.enough_text):
                        reply.cut_off()
                        break
            return reply.finished()
        except anthropic.APIStatusError as error:
            watch.heard(error.response.headers)
            raise _refusal(error) from None
        except Exception as error:
            raise _breakdown(error, silence) from None
        finally:
            watch.bill(reply.usage)

    async def count_tokens(self, request: Json) -> Json | None:
        """The API's count, which is free. None if it gives none."""
        import anthropic

        if self._cloud in _CLOUD_VERSIONS:
            return None
        try:
            count = await self._post("/v1/messages/count_tokens", request, _CONNECT_SECONDS)
        except anthropic.AnthropicError:
            return None
        return count if isinstance(count, dict) else None

    async def close(self) -> None:
        await self._sdk.close()

    def _longest_silence(self, watch: Watch) -> float:
        """For how long not even a ping may come before the connection is taken for dead."""
        if self._cloud == "bedrock":
            return _SILENCE_WITHOUT_PINGS_SECONDS
        return watch.dead_seconds

    async def _post(self, path: str, request: Json, seconds: float, **streaming: Any) -> Any:
        import httpx2

        body = dict(request)
        headers = body.pop("extra_headers", None)
        options: Json = {"timeout": httpx2.Timeout(seconds, connect=_CONNECT_SECONDS)}
        if headers is not None:
            options["headers"] = headers
        if self._cloud in _CLOUD_VERSIONS:
            # The SDK's own version is one that only the newer models know.
            body.setdefault("anthropic_version", _CLOUD_VERSIONS[self._cloud])
        elif headers is not None:
            path += "?beta=true"
        return await self._sdk.post(path, body=body, cast_to=object, options=options, **streaming)


def _refusal(error: Any) -> AttemptFailed:
    body = error.body if isinstance(error.body, dict) else {}
    about = body["error"] if isinstance(body.get("error"), dict) else body
    details = about["details"] if isinstance(about.get("details"), dict) else {}
    status = error.status_code
    if status == 200:  # an error event in mid-stream
        status = _STREAM_ERRORS.get(str(about.get("type")), 500)
    message = str(about.get("message") or about.get("Message") or error.message)
    wait = _retry_after(error.response.headers.get("retry-after", ""))
    return AttemptFailed(message, status, wait, str(details.get("error_code", "")))


def _retry_after(header: str) -> float:
    """It is a number of seconds, or a date."""
    seconds = 0.0
    try:
        seconds = float(header)
    except ValueError:
        with contextlib.suppress(ValueError):
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
    return seconds if math.isfinite(seconds) and seconds > 0 else 0


def _breakdown(error: Exception, silence: float) -> AttemptFailed:
    """What went wrong when the API gave no status."""
    import anthropic
    import httpx2

    causes = list(_causes(error))
    if any(getattr(each, "errno", None) in (errno.EMFILE, errno.ENFILE) for each in causes):
        return OutOfFiles()
    if any(isinstance(each, httpx2.ReadTimeout) for each in causes):
        return Stalled(silence)
    if isinstance(error, anthropic.APIError | httpx2.HTTPError | LookupError | ValueError):
        cause = error.__cause__ or error
        return AttemptFailed(str(cause) or type(cause).__name__)
    # Each cloud's library has its own way to lack credentials, and the SDK a RuntimeError.
    is_login = type(error) is RuntimeError or isinstance(error, anthropic.AnthropicError)
    is_login = is_login or type(error).__module__.startswith(_LOGIN_LIBRARIES)
    return AttemptFailed(f"{type(error).__name__}: {error}", 401 if is_login else None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and all that led to it."""
    if error:
        yield error
        for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from _causes(member)
        yield from _causes(error.__cause__ or error.__context__)
