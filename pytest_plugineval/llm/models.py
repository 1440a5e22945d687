"""Model aliases, and what each model takes, as Claude Code has them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..text import Json
from .providers import bedrock_geography, provider, variable

EFFORTS = ("low", "medium", "high", "xhigh", "max")
ALIASES = {
    "fable": "claude-fable-5-2",
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}

# `opusplan` is Opus only in plan mode, which no run is in.
_OTHER_NAMES = {"opusplan": "sonnet", "best": "opus", "default": "opus"}
_CLOUD_ALIASES = ALIASES | {"haiku": "claude-haiku-4-5"}
_BEDROCK_ALIASES_IN_EU_AND_APAC = _CLOUD_ALIASES | {
    "opus": "claude-opus-5-5",
    "sonnet": "claude-sonnet-4-5",
}
_REPLACED_BY_OPUS = ("claude-opus-4", "claude-opus-4-1")
_FAMILY = re.compile(r"claude-(?:[a-z]+-\d(?:-[1-9](?!\d))?|3(?:-\d)?-[a-z]+)")


@dataclass(frozen=True)
class ModelTraits:
    """What one model takes."""

    window: int
    """The most tokens in a request."""
    max_tokens: int
    """The cap that is put on a reply."""
    thinking: Literal["adaptive", "budget", "none"]
    efforts: tuple[str, ...] = ()
    default_effort: str | None = None
    date: str | None = None
    """The clouds know an older model only by its dated id."""


_BUDGETED = ModelTraits(200_000, 32_000, "budget")
_V4_6 = ModelTraits(200_000, 32_000, "adaptive", ("low", "medium", "high", "max"), "high")
_V5 = ModelTraits(1_000_000, 64_000, "adaptive", EFFORTS, "high")
_V5_5 = replace(_V5, max_tokens=128_000, default_effort="medium")
_V3 = ModelTraits(200_000, 8192, "none")
_UNKNOWN = replace(_V5, max_tokens=32_000)

MODELS = {
    "claude-fable-5-2": _V5_5,
    "claude-fable-5-1": _V5,
    "claude-fable-5": _V5,
    "claude-mythos-5": _V5,
    "claude-opus-5-6": _V5_5,
    "claude-opus-5-5": _V5_5,
    "claude-opus-5": _V5,
    "claude-opus-4-8": _V5,
    "claude-opus-4-7": replace(_V5, default_effort="xhigh"),
    "claude-opus-4-6": replace(_V4_6, max_tokens=64_000),
    "claude-opus-4-5": ModelTraits(200_000, 32_000, "budget", EFFORTS[:3], "high", "20251101"),
    "claude-sonnet-5-6": _V5_5,
    "claude-sonnet-5-5": _V5_5,
    "claude-sonnet-5": _V5,
    "claude-sonnet-4-6": _V4_6,
    "claude-sonnet-4-5": replace(_BUDGETED, date="20250929"),
    "claude-haiku-5-5": _V5_5,
    "claude-haiku-4-5": replace(_BUDGETED, date="20251001"),
}
# Anthropic's API has dropped these, but a cloud or a gateway may still serve them.
_RETIRED = {
    "claude-opus-4-1": replace(_BUDGETED, date="20250805"),
    "claude-opus-4": replace(_BUDGETED, date="20250514"),
    "claude-sonnet-4": replace(_BUDGETED, date="20250514"),
}


def traits(model: str) -> ModelTraits:
    """Of any provider's id. A model that is not in the table is taken for a new one."""
    family = _family(model)
    if family.startswith("claude-3"):
        return _V3
    return MODELS.get(family) or _RETIRED.get(family) or _UNKNOWN


def is_current(model: str) -> bool:
    """Whether this is the id of a model that is known and not retired."""
    return _family(model) in MODELS


def request_fields(model: str, effort: str | None = None) -> Json:
    """The output cap, thinking and effort of an agent's request."""
    known = traits(model)
    fields: Json = {"max_tokens": known.max_tokens}
    if known.thinking == "adaptive":
        fields["thinking"] = {"type": "adaptive"}
    elif known.thinking == "budget":
        fields["thinking"] = {"type": "enabled", "budget_tokens": known.max_tokens - 1}
    level = effort_on(model, effort)
    if level:
        fields["output_config"] = {"effort": level}
    return fields


def effort_on(model: str, wanted: str | None) -> str | None:
    """The effort that is sent when a skill or an agent asks for this one, if any is."""
    known = traits(model)
    level = (wanted or "").strip().lower()
    level = "medium" if level == "med" else level
    if not known.efforts or level.isdecimal():
        return None
    if level not in EFFORTS:
        return known.default_effort
    return level if level in known.efforts else "high"


def resolve(name: str, environ: Mapping[str, str]) -> str:
    """The provider's id for an alias or one of Anthropic's ids. Any other name is its own."""
    name = _without_window(name)
    cloud = provider(environ)
    alias = _OTHER_NAMES.get(name.lower(), name.lower())
    is_remapped = cloud == "anthropic" and not variable(
        environ, "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP"
    )
    if is_remapped and name.startswith("claude-") and _family(name) in _REPLACED_BY_OPUS:
        alias = "opus"
    if alias in ALIASES:
        pinned = variable(environ, f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL")
        name = _without_window(pinned) if pinned else _aliases(environ)[alias]
    return _cloud_id(name, environ)


def agent_model(chosen: str | None, environ: Mapping[str, str]) -> str:
    """The id of the chosen model, or of the default for agents."""
    return resolve(chosen or variable(environ, "ANTHROPIC_MODEL") or "sonnet", environ)


def judge_model(chosen: str | None, environ: Mapping[str, str]) -> str:
    """The id of the chosen model, or of the default for judges."""
    return resolve(chosen or variable(environ, "ANTHROPIC_SMALL_FAST_MODEL") or "haiku", environ)


def is_reachable(name: str, environ: Mapping[str, str]) -> bool:
    """False for another vendor's model, unless requests go somewhere that may serve it."""
    custom = environ.get("ANTHROPIC_BASE_URL") or provider(environ) != "anthropic"
    return bool(custom) or "claude" in resolve(name, environ).lower()


def has_web_search(model: str, environ: Mapping[str, str]) -> bool:
    """Whether the provider runs searches for this model."""
    cloud = provider(environ)
    if cloud == "vertex":
        return not _family(model).startswith("claude-3")
    return cloud != "bedrock"


def _without_window(name: str) -> str:
    return re.sub(r"(?i)\[1m\]$", "", name.strip())


def _family(model: str) -> str:
    """The id without a date or a cloud's wrapping; empty if it is not one of Claude's."""
    found = _FAMILY.search(model.lower())
    return found[0] if found else ""


def _aliases(environ: Mapping[str, str]) -> Mapping[str, str]:
    cloud = provider(environ)
    if cloud == "anthropic":
        return ALIASES
    is_behind = cloud == "bedrock" and bedrock_geography(environ) in ("eu", "apac")
    return _BEDROCK_ALIASES_IN_EU_AND_APAC if is_behind else _CLOUD_ALIASES


def _cloud_id(name: str, environ: Mapping[str, str]) -> str:
    """What Bedrock or Vertex calls one of Anthropic's ids."""
    cloud = provider(environ)
    found = re.fullmatch(r"(claude-[a-z0-9-]+?)(?:-(\d{8}))?", name)
    if not found or cloud not in ("bedrock", "vertex"):
        return name
    base = found[1].removesuffix("-0")
    date = found[2] or traits(name).date
    if cloud == "vertex":
        return f"{base}@{date}" if date else base
    if date:
        base += f"-{date}-v1:0"
    elif base == "claude-opus-4-6":
        base += "-v1"
    return f"{bedrock_geography(environ)}.anthropic.{base}"
