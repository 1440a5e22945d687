"""A plugin's hook handlers, as its files declare them."""

from dataclasses import dataclass
from typing import Any

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
EVENTS = (
    *TOOL_EVENTS,
    *("SessionStart", "UserPromptSubmit", "Stop", "SubagentStart", "SubagentStop", "SessionEnd"),
)
TYPES = ("command", "prompt")


@dataclass(frozen=True)
class Hook:
    """One handler of one event."""

    plugin: str
    event: str
    matcher: str
    type: str
    text: str  # the command or the prompt
    args: tuple[str, ...] | None = None
    condition: str | None = None
    timeout: float = 600
    model: str | None = None
    continue_on_block: bool = False
    background: bool = False
    once: bool = False

    @property
    def unsupported(self) -> str | None:
        if self.event not in EVENTS:
            return f"{self.event} hooks"
        return None if self.type in TYPES else f"hooks of type {self.type}"


def parse_hooks(plugin: str, events: Any) -> list[Hook]:
    """From a map of events, with or without its `hooks` wrapper. Raises ValueError."""
    try:
        events = events.get("hooks", events)
        return [
            _hook(plugin, event, str(group.get("matcher") or ""), handler)
            for event, groups in events.items()
            if event not in ("description", "$schema")
            for group in groups
            for handler in group["hooks"]
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        shape = '{"hooks": {EVENT: [{"hooks": [{"type": "command", "command": "..."}]}]}}'
        raise ValueError(f"hooks must have the shape {shape}") from None


def _hook(plugin: str, event: str, matcher: str, handler: dict[str, Any]) -> Hook:
    kind = handler["type"]
    args = handler.get("args")
    quick = kind == "prompt" or event == "UserPromptSubmit"
    return Hook(
        plugin=plugin,
        event=event,
        matcher=matcher,
        type=kind,
        text=str(handler[kind]) if kind in TYPES else "",
        args=None if args is None else tuple(map(str, args)),
        condition=str(handler.get("if") or "") or None,
        timeout=float(handler.get("timeout") or (30 if quick else 600)),
        model=str(handler.get("model") or "") or None,
        continue_on_block=bool(handler.get("continueOnBlock")),
        background=bool(handler.get("async") or handler.get("asyncRewake")),
        once=bool(handler.get("once")),
    )
