"""Whether Claude Code would load some plugins together."""

from collections.abc import Sequence

from .plugin import Plugin


def plugins_problem(plugins: Sequence[Plugin]) -> str | None:
    """Why one of an arm's plugins would not load: its own slip, or a dependency that is absent."""
    problems = [plugin.problem for plugin in plugins if plugin.problem]
    names = {plugin.name for plugin in plugins}
    for plugin in plugins:
        manifest = plugin.manifest
        if plugin.problem or not manifest:
            continue
        for name, keys in manifest.dependencies.items():
            if name not in names:
                problem = (
                    f"Claude Code does not load {plugin.name} without its dependency {name}; "
                    "add its folder with --eval-beside, or name both with --eval-plugin "
                    "or in the case's `plugins`"
                )
                problems.append(str(manifest.error(keys, problem)))
    return "\n".join(problems) or None
