"""Model aliases, defaults and what each generation accepts, in one place."""

import re
from collections.abc import Mapping

from ..text import Json

ALIASES = {
    "fable": "claude-fable-5-2",
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}

_PROVIDERS = ("bedrock", "vertex", "foundry")
_VERSION = re.compile(r"claude-[a-z]+-(\d)(?:-(\d)(?!\d))?")


def provider(environ: Mapping[str, str]) -> str:
    """`anthropic`, or the cloud that the environment chooses."""
    for name in _PROVIDERS:
        if environ.get(f"CLAUDE_CODE_USE_{name.upper()}", "").lower() in ("1", "true", "yes", "on"):
            return name
    return "anthropic"


def resolve(name: str, environ: Mapping[str, str]) -> str:
    """The id that an alias stands for. Any other name is its own."""
    name = name.strip().removesuffix("[1m]")
    alias = name.lower()
    if alias not in ALIASES:
        return name
    prefix = "global.anthropic." if provider(environ) == "bedrock" else ""
    pinned = environ.get(f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL", "").removesuffix("[1m]")
    return pinned or prefix + ALIASES[alias]


def agent_model(chosen: str | None, environ: Mapping[str, str]) -> str:
    """The id of the chosen model, or of the default for agents."""
    return resolve(chosen or environ.get("ANTHROPIC_MODEL") or "sonnet", environ)


def judge_model(chosen: str | None, environ: Mapping[str, str]) -> str:
    """The id of the chosen model, or of the default for judges."""
    return resolve(chosen or environ.get("ANTHROPIC_SMALL_FAST_MODEL") or "haiku", environ)


def is_reachable(name: str, environ: Mapping[str, str]) -> bool:
    """False for another vendor's model, unless requests go somewhere that may serve it."""
    custom = environ.get("ANTHROPIC_BASE_URL") or provider(environ) != "anthropic"
    return bool(custom) or "claude" in resolve(name, environ).lower()


def default_effort(model: str) -> str:
    """As Claude Code chooses it."""
    return "medium" if _version(model) >= (5, 5) else "high"


def reasoning(model: str, effort: str | None) -> Json:
    """Request fields for thinking and effort. Models before 4.6 have no adaptive thinking."""
    if _version(model) >= (4, 6):
        config = {"effort": effort or default_effort(model)}
        return {"thinking": {"type": "adaptive"}, "output_config": config}
    return {"output_config": {"effort": effort}} if effort else {}


def _version(model: str) -> tuple[int, int]:
    found = _VERSION.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
