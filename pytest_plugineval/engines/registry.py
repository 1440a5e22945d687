"""The engines by name. An engine's own code loads only when it is made."""

import importlib

from ..errors import UsageError
from ..settings import Settings
from .protocol import Engine
from .traits import API_TRAITS, CLAUDE_CODE_TRAITS, EngineTraits

_ENGINES = {
    "api": ("api.engine", "ApiEngine"),
    "claude-code": ("claude_code.engine", "ClaudeCodeEngine"),
}
_TRAITS = {traits.name: traits for traits in (API_TRAITS, CLAUDE_CODE_TRAITS)}


def engine_traits(settings: Settings) -> EngineTraits:
    """Of the chosen engine. Raises UsageError if there is none, or it cannot do what is asked."""
    traits = _TRAITS.get(settings.engine or API_TRAITS.name)
    if not traits:
        cure = f"give one of {', '.join(_TRAITS)}"
        raise UsageError(f"--eval-engine cannot be {settings.engine!r}: {cure}")
    if (settings.record or settings.replay) and not traits.can_replay:
        raise UsageError("recording and replay need the api engine; drop --eval-engine")
    return traits


def make_engine(settings: Settings) -> Engine:
    """Raises UsageError when the chosen engine cannot work."""
    module, class_name = _ENGINES[engine_traits(settings).name]
    engine_class = getattr(importlib.import_module(f"{__package__}.{module}"), class_name)
    engine: Engine = engine_class(settings)
    return engine
