"""Which of the user's variables reach Claude Code, and what it is told besides."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...errors import UsageError
from ...llm.models import provider
from ...text import compact

NO_CREDENTIALS = (
    "no credentials: set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN for a subscription "
    "(`claude setup-token` makes one), or ANTHROPIC_AUTH_TOKEN for a gateway, or "
    "CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_USE_VERTEX or CLAUDE_CODE_USE_FOUNDRY with that "
    "cloud's. The login of your own Claude Code is never used."
)
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_CONNECTION = (
    r"(?i:(https?|no)_proxy)|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|API_TIMEOUT_MS"
    r"|CLAUDE_CODE_(CLIENT_(CERT|KEY)|CERT_STORE)|ANTHROPIC_CUSTOM_HEADERS"
)
_PROVIDERS = {
    "anthropic": "|".join([*_KEYS, "ANTHROPIC_BASE_URL"]),
    "bedrock": r"CLAUDE_CODE_(USE_BEDROCK|SKIP_BEDROCK_AUTH)|ANTHROPIC_BEDROCK_\w+|AWS_\w+",
    "vertex": r"CLAUDE_CODE_(USE_VERTEX|SKIP_VERTEX_AUTH)|ANTHROPIC_VERTEX_\w+|CLOUD_ML_REGION"
    r"|VERTEX_REGION_\w+|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)|GCLOUD_PROJECT",
    "foundry": r"CLAUDE_CODE_(USE_FOUNDRY|SKIP_FOUNDRY_AUTH)|ANTHROPIC_FOUNDRY_\w+|AZURE_\w+",
}
# These change what the model is sent, so they are part of a stored run's key.
_TUNING = (
    r"ANTHROPIC_(DEFAULT_[A-Z]+|SMALL_FAST)_MODEL|ENABLE_TOOL_SEARCH|DISABLE_PROMPT_CACHING"
    r"|CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"
)
# Claude Code has another home, so it would not find these by itself.
_CLOUD_FILES = {
    "bedrock": {
        "AWS_CONFIG_FILE": ".aws/config",
        "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
    },
    "vertex": {
        "GOOGLE_APPLICATION_CREDENTIALS": ".config/gcloud/application_default_credentials.json"
    },
    "foundry": {"AZURE_CONFIG_DIR": ".azure"},
}
_INHERITED_SECRETS = r"AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)|AZURE_\w*(SECRET|PASSWORD)"
_ALWAYS = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",  # it then says when it has nothing left to do
    # This also keeps Anthropic's keys and tokens out of every child's environment.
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


class ClaudeEnvironment:
    """Making one raises UsageError when there are no credentials."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        cloud = provider(environ)
        self._passed = _matching(f"{_CONNECTION}|{_PROVIDERS[cloud]}|{_TUNING}", environ)
        if cloud == "anthropic" and not any(key in self._passed for key in _KEYS):
            raise UsageError(NO_CREDENTIALS)
        for name, file in _CLOUD_FILES.get(cloud, {}).items():
            path = Path(environ.get("HOME") or Path.home(), file)
            if path.exists():
                self._passed.setdefault(name, str(path))

    @property
    def tuning(self) -> str:
        return compact(_matching(_TUNING, self._passed), sort_keys=True)

    @property
    def inherited_secrets(self) -> list[str]:
        """The names of those that Claude Code would hand on to hooks and servers."""
        return sorted(_matching(_INHERITED_SECRETS, self._passed))

    def around(self, own: Mapping[str, str], config: Path) -> dict[str, str]:
        """The whole environment of one process. `own` has its PATH, HOME and TMPDIR."""
        folders = {"CLAUDE_CONFIG_DIR": str(config), "CLAUDE_CODE_TMPDIR": own["TMPDIR"]}
        return {**self._passed, **_ALWAYS, **folders, **own}


def _matching(pattern: str, environ: Mapping[str, str]) -> dict[str, str]:
    return {k: v.strip() for k, v in environ.items() if re.fullmatch(pattern, k) and v.strip()}
