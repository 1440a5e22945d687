"""Rewrites a plugin's hooks, in the pass's copy of it, so that we run and time them.

Claude Code starts a hook that has `args` directly, where no prefix reaches it. And its timer for a
hook would count the wait for a turn at the processor, or for a rate limit.
"""

import json
import re
from pathlib import Path
from typing import Any

from ...errors import SetupError
from ...files import inside, real, write_text
from ...parsing.partfile import parse_part
from ...subject.hooks import Hook
from ..assignment import Assignment
from .environment import FOR_EVER_SECONDS
from .stand_ins import EXEC_HOOK

_FRONTMATTER = re.compile(r"\A---\s*\n.*?(?=---)", re.DOTALL)


class HookDeclarations:
    """One for each engine. It rewrites a file once, and remembers what the file said before."""

    def __init__(self) -> None:
        self._declared: dict[Path, list[Hook]] = {}

    def rewire(self, assignment: Assignment) -> list[Hook]:
        """The hooks of a run's plugins, as their authors wrote them."""
        hooks = [hook for plugin in assignment.plugins for hook in plugin.all_hooks]
        sources = dict.fromkeys(hook.source for hook in hooks)
        for source in sources.keys() - self._declared.keys():
            if source.exists():  # a marketplace's entry becomes a file only for each run
                rewrite(source, scratch=assignment.workspace.folders.root.parent)
            self._declared[source] = [hook for hook in hooks if hook.source == source]
        return [hook for source in sources for hook in self._declared[source]]


def rewrite(source: Path, scratch: Path) -> None:
    """Changes one file that declares hooks. It must lie in `scratch`, which is ours."""
    if not inside(real(source.parent), scratch):  # that would be the user's own file
        raise SetupError(
            f"the hooks in {real(source)} are reached through a link, where they cannot be "
            "confined; move the file into the plugin, or use --eval-engine api"
        )
    text = source.read_bytes().decode("utf-8-sig", "replace")
    if source.suffix.lower() == ".md":
        front = _with_hooks_rewired(parse_part(source, text).front)
        # JSON is YAML too. Three dashes would end the frontmatter, wherever they stood.
        written = json.dumps(front, ensure_ascii=False).replace("---", r"--\u002d")
        text = _FRONTMATTER.sub(lambda _: f"---\n{written}\n", text)
    else:
        text = json.dumps(_with_hooks_rewired(json.loads(text)), indent=2)
    write_text(real(source) if inside(real(source), scratch) else source, text)


def _with_hooks_rewired(declaration: dict[str, Any]) -> dict[str, Any]:
    """Of a manifest, a hooks file or frontmatter, whose other keys stay as they are."""
    return {key: _rewired(value) if key == "hooks" else value for key, value in declaration.items()}


def _rewired(value: Any) -> Any:
    if isinstance(value, list):
        return [_rewired(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") not in ("command", "prompt", "agent"):
        return {key: _rewired(each) for key, each in value.items()}
    handler = dict(value)
    timeout = handler.get("timeout", 1)
    if type(timeout) in (int, float) and timeout > 0:  # one that is invalid stays so
        handler["timeout"] = FOR_EVER_SECONDS
    if isinstance(handler.get("args"), list) and handler.get("command") not in (None, EXEC_HOOK):
        handler["args"] = [handler["command"], *handler["args"]]
        handler["command"] = EXEC_HOOK
    return handler
