"""Which of the user's variables reach Claude Code, and what it is told besides."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...errors import UsageError
from ...llm.providers import provider
from ...text import compact
from .relay import Address

NO_CREDENTIALS = (
    "no credentials: set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN for a subscription "
    "(`claude setup-token` makes one), or ANTHROPIC_AUTH_TOKEN for a gateway, or "
    "CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX or CLAUDE_CODE_USE_FOUNDRY with that "
    "cloud's. The login of your own Claude Code is never used."
)
FOR_EVER_SECONDS = 24 * 3600
"""Stands in for each of Claude Code's time limits, which would count a wait for one's turn."""

_SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", _SUBSCRIPTION)  # the first one counts
# For WebFetch and servers.
_CONNECTION = (
    r"(?i:(https?|no)_proxy)|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|CLAUDE_CODE_CERT_STORE"
)
# Claude Code words model ids and paths by these.
_PLACE = r"AWS_(DEFAULT_)?REGION|CLOUD_ML_REGION"
# These change what the model is sent, so they are part of a stored run's key.
_TUNING = (
    r"ANTHROPIC_(DEFAULT_[A-Z]+|SMALL_FAST)_MODEL|ENABLE_TOOL_SEARCH|DISABLE_PROMPT_CACHING"
    r"|CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"
)
_ALWAYS = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",  # it then says when it has nothing left to do
    # This also keeps the relay's token out of every child's environment.
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "DISABLE_AUTOUPDATER": "1",
    # Many short-lived processes share the cores, so helper threads in its runtime only add work.
    "BUN_JSC_useDFGJIT": "0",
    "BUN_JSC_useConcurrentGC": "0",
    "BUN_JSC_numberOfGCMarkers": "1",
}
_RELAYED = {
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",  # each request then says who is asking
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "3",  # only for reaching the relay, and for what it hands back
    # It is not to look for a cloud's credentials on the machine.
    "AWS_EC2_METADATA_DISABLED": "true",
    "METADATA_SERVER_DETECTION": "none",
    # The relay is silent until it has a whole reply, and the client has limits of its own.
    "API_TIMEOUT_MS": str(FOR_EVER_SECONDS * 1000),
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(FOR_EVER_SECONDS * 1000),
    "API_FORCE_IDLE_TIMEOUT": "0",
    "CLAUDE_ENABLE_BYTE_WATCHDOG": "0",
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
}


class ClaudeEnvironment:
    """Making one raises UsageError when there are no credentials."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._cloud = provider(environ)
        self._key = next((name for name in _KEYS if environ.get(name, "").strip()), "")
        if self._cloud == "anthropic" and not self._key:
            raise UsageError(NO_CREDENTIALS)
        self._passed = _matching(f"{_CONNECTION}|{_PLACE}|{_TUNING}", environ)

    @property
    def has_subscription(self) -> bool:
        """A subscription pays only for requests that Claude Code itself makes."""
        return self._cloud == "anthropic" and self._key == _SUBSCRIPTION

    @property
    def upstream(self) -> Mapping[str, str]:
        """The variables for the client behind the relay."""
        if self.has_subscription:
            return {**self.environ, "ANTHROPIC_AUTH_TOKEN": self.environ[_SUBSCRIPTION]}
        return self.environ

    @property
    def tuning(self) -> str:
        return compact(_matching(_TUNING, self._passed), sort_keys=True)

    def around(self, own: Mapping[str, str], config: Path, relay: Address) -> dict[str, str]:
        """The whole environment of one process. `own` has its PATH, HOME and TMPDIR."""
        folders = {"CLAUDE_CONFIG_DIR": str(config), "CLAUDE_CODE_TMPDIR": own["TMPDIR"]}
        return {**self._passed, **_ALWAYS, **_RELAYED, **self._pointing_at(relay), **folders, **own}

    def _pointing_at(self, relay: Address) -> dict[str, str]:
        """Claude Code must know the provider and the kind of key, since they shape its requests."""
        direct = self._passed.get("no_proxy") or self._passed.get("NO_PROXY") or ""
        if direct != "*":
            direct = f"{direct},127.0.0.1".lstrip(",")
        variables = {"no_proxy": direct, "NO_PROXY": direct}
        if self._cloud == "anthropic":
            return variables | {"ANTHROPIC_BASE_URL": relay.url, self._key: relay.token}
        cloud = self._cloud.upper()
        variables[f"CLAUDE_CODE_USE_{cloud}"] = "1"
        variables[f"ANTHROPIC_{cloud}_BASE_URL"] = relay.url
        if self._cloud == "foundry":
            return variables | {"ANTHROPIC_FOUNDRY_API_KEY": relay.token}
        if self._cloud == "vertex":
            variables["ANTHROPIC_VERTEX_PROJECT_ID"] = "relay"  # the client names the real one
        variables[f"CLAUDE_CODE_SKIP_{cloud}_AUTH"] = "1"
        return variables | {"ANTHROPIC_AUTH_TOKEN": relay.token}


def _matching(pattern: str, environ: Mapping[str, str]) -> dict[str, str]:
    return {k: v.strip() for k, v in environ.items() if re.fullmatch(pattern, k) and v.strip()}
