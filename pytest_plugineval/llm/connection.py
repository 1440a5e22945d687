"""The `anthropic` SDK's client, set up by Claude Code's usual variables."""

import re
import ssl
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import UsageError
from ..processes.tuning import import_without_collecting
from ..text import Json
from .providers import aws_region, is_on, provider, variable
from .throttle import WIDEST

NO_CREDENTIALS = (
    "no credentials: set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN for a gateway, or "
    "CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX or CLAUDE_CODE_USE_FOUNDRY for a cloud). "
    "With a subscription, set CLAUDE_CODE_OAUTH_TOKEN and pass --eval-engine claude-code. "
    "To play back saved replies for free, pass --eval-replay."
)
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
# The SDK wants some credential, also where a gateway adds the real one.
_PLACEHOLDER = "unused"

Environ = Mapping[str, str]


def connect(environ: Environ) -> Any:
    """Raises UsageError for whatever is missing or mistyped. Nothing is sent."""
    cloud = provider(environ)
    key = _header_value(environ, "ANTHROPIC_API_KEY")
    token = _header_value(environ, "ANTHROPIC_AUTH_TOKEN")
    if cloud == "anthropic" and not (key or token):
        raise UsageError(NO_CREDENTIALS)
    url = _base_url(cloud, environ)
    import_without_collecting("anthropic")
    import anthropic
    import httpx2

    limits = httpx2.Limits(max_connections=WIDEST, max_keepalive_connections=WIDEST)
    options: Json = {
        "max_retries": 0,
        "http_client": anthropic.DefaultAsyncHttpxClient(limits=limits, verify=_tls(environ)),
        "base_url": url,
        "default_headers": _custom_headers(environ),
    }
    try:
        return _CLIENTS[cloud](environ, options)
    except ImportError:
        raise UsageError(f"{cloud} needs the extra `{cloud}` of pytest-plugineval") from None
    except (anthropic.AnthropicError, ValueError) as error:
        raise UsageError(f"{cloud} is not set up: {error}") from None


def _anthropic(environ: Environ, options: Json) -> Any:
    import anthropic

    key = variable(environ, "ANTHROPIC_API_KEY")
    token = variable(environ, "ANTHROPIC_AUTH_TOKEN")
    # The SDK would send a key as a bearer token, and gateways look for it in x-api-key.
    named = {
        "x-api-key": key,
        "anthropic-workspace-id": _header_value(environ, "ANTHROPIC_WORKSPACE_ID"),
    }
    headers = {name: value for name, value in named.items() if value} | options["default_headers"]
    options = _with_gateways_token(environ, options | {"default_headers": headers})
    return anthropic.AsyncAnthropic(auth_token=token or _PLACEHOLDER, **options)


def _bedrock(environ: Environ, options: Json) -> Any:
    import anthropic
    import botocore  # type: ignore  # noqa: F401  # else the first request would miss it

    options = options | {"aws_region": aws_region(environ)}
    bearer = _header_value(environ, "AWS_BEARER_TOKEN_BEDROCK")
    if not bearer and is_on(environ, "CLAUDE_CODE_SKIP_BEDROCK_AUTH"):
        options = _with_gateways_token(environ, options)
        unsigned = anthropic.AsyncAnthropicBedrock(api_key=_PLACEHOLDER, **options)
        unsigned._prepare_request = _send_as_it_is  # type: ignore[method-assign]
        return unsigned
    if bearer:
        return anthropic.AsyncAnthropicBedrock(api_key=bearer, **options)
    import boto3  # type: ignore  # noqa: F401  # it signs the requests

    return anthropic.AsyncAnthropicBedrock(
        aws_profile=variable(environ, "AWS_PROFILE"),
        aws_access_key=variable(environ, "AWS_ACCESS_KEY_ID"),
        aws_secret_key=variable(environ, "AWS_SECRET_ACCESS_KEY"),
        aws_session_token=variable(environ, "AWS_SESSION_TOKEN"),
        **options,
    )


def _vertex(environ: Environ, options: Json) -> Any:
    import anthropic

    options = options | {"region": variable(environ, "CLOUD_ML_REGION") or "global"}
    project = variable(environ, "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    if project:
        options["project_id"] = project
    if is_on(environ, "CLAUDE_CODE_SKIP_VERTEX_AUTH"):
        unsigned = anthropic.AsyncAnthropicVertex(**_with_gateways_token(environ, options))
        unsigned._prepare_request = _send_as_it_is  # type: ignore[method-assign]
        return unsigned
    import google.auth  # type: ignore  # noqa: F401

    return anthropic.AsyncAnthropicVertex(**options)


def _foundry(environ: Environ, options: Json) -> Any:
    import anthropic

    resource = None if options["base_url"] else variable(environ, "ANTHROPIC_FOUNDRY_RESOURCE")
    if not (resource or options["base_url"]):
        raise UsageError("foundry is not set up: set ANTHROPIC_FOUNDRY_RESOURCE")
    key = _header_value(environ, "ANTHROPIC_FOUNDRY_API_KEY")
    token = _header_value(environ, "ANTHROPIC_FOUNDRY_AUTH_TOKEN")
    if token:
        login: Json = {"azure_ad_token_provider": lambda: token}
    elif key or is_on(environ, "CLAUDE_CODE_SKIP_FOUNDRY_AUTH"):
        login = {"api_key": key or _PLACEHOLDER}
    else:
        from azure import identity  # type: ignore

        credential = identity.DefaultAzureCredential()
        get_token = identity.get_bearer_token_provider(credential, _AZURE_SCOPE)
        login = {"azure_ad_token_provider": get_token}
    return anthropic.AsyncAnthropicFoundry(resource=resource, **login, **options)


_CLIENTS: dict[str, Callable[[Environ, Json], Any]] = {
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "vertex": _vertex,
    "foundry": _foundry,
}


async def _send_as_it_is(request: Any) -> None:
    """Takes the place of a cloud's signing, for which the SDK has no switch."""


def _with_gateways_token(environ: Environ, options: Json) -> Json:
    """The bearer token is ANTHROPIC_AUTH_TOKEN, or a custom header's, or there is none."""
    import anthropic

    token = variable(environ, "ANTHROPIC_AUTH_TOKEN")
    authorization = {"authorization": f"Bearer {token}" if token else anthropic.omit}
    return options | {"default_headers": authorization | options["default_headers"]}


def _base_url(cloud: str, environ: Environ) -> str | None:
    name = "ANTHROPIC_BASE_URL" if cloud == "anthropic" else f"ANTHROPIC_{cloud.upper()}_BASE_URL"
    url = variable(environ, name)
    if url and not re.match(r"https?://[^/\s]", url):
        raise UsageError(f"{name} must start with https:// or http://")
    return url


def _header_value(environ: Environ, name: str) -> str | None:
    value = variable(environ, name)
    if value and not re.fullmatch("[ -~]*", value):
        raise UsageError(f"{name} holds a line break or a stray character; copy it again")
    return value


def _custom_headers(environ: Environ) -> dict[str, str]:
    headers = {}
    for line in environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines():
        found = re.fullmatch(r"([\w-]+) *:\s*([ -~]*)", line.strip(), re.ASCII)
        if found:
            headers[found[1].lower()] = found[2]
        elif line.strip():
            raise UsageError(
                "each line of ANTHROPIC_CUSTOM_HEADERS must be `Name: value`, in ASCII"
            )
    return headers


def _tls(environ: Environ) -> ssl.SSLContext | bool:
    """With a company's own authority, and a client certificate, where they are named."""
    authority = variable(environ, "NODE_EXTRA_CA_CERTS")
    certificate = variable(environ, "CLAUDE_CODE_CLIENT_CERT")
    if not (authority or certificate):
        return True
    import httpx2

    context = httpx2.create_ssl_context()
    try:
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        raise UsageError(f"NODE_EXTRA_CA_CERTS must name a PEM file: {error}") from None
    try:
        if certificate:
            key = variable(environ, "CLAUDE_CODE_CLIENT_KEY")
            passphrase = environ.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "")
            context.load_cert_chain(certificate, key, passphrase)
    except OSError as error:
        names = "CLAUDE_CODE_CLIENT_CERT and CLAUDE_CODE_CLIENT_KEY"
        raise UsageError(f"{names} must name a PEM certificate and its key: {error}") from None
    return context
