"""Write a starter suite from the plugin's own skills.

One case for each skill, and one in which no skill may fire. Calls no model and never overwrites.
Replace each prompt with a request as a real user would make it.
"""

import argparse
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError

if TYPE_CHECKING:
    from ..subject.components import Skill

UNRELATED = "unrelated-request"

_PROMPT = """---
# Replace the text below with a request in a real user's words, with any material that it needs.
allowed_tools: [Read, Glob, Grep, Skill]
---
{}
"""
_RUBRIC = """---
type: llm
# Replace this with conditions that an answer meets with the plugin and misses without it.
---
PASS if the reply {}.
FAIL if it is off the subject or only promises to do the work.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="write only this case, for the skill of that name if there is one; or a plugin's path",
    )
    parser.add_argument("--bare", action="store_true", help="write one blank case, named NAME")
    parser.add_argument("--eval-dir", metavar="DIR", help="the eval folder (default: evals)")


def execute(args: argparse.Namespace) -> int:
    from ..layout import is_plugin, nearest_plugin
    from ..settings import Settings
    from ..subject.loading import load_plugin
    from ..suite.discovery import find_target
    from ..text import printable

    name = args.name
    here = Path.cwd()
    if name and is_plugin(Path(name)):
        here = Path(name).resolve()
        name = None
    root = nearest_plugin(here, Path("/"))
    if not root:
        raise UsageError(f"{here} is not in a plugin; run this beside .claude-plugin or SKILL.md")
    plugin = load_plugin(root)
    if plugin.problem:
        raise UsageError(plugin.problem)
    if name and (not re.fullmatch(r"\w[\w.-]*", name) or name in ("results", "mocks")):
        raise UsageError(f"a case cannot be named {name!r}; use letters, digits and -")
    cases = {} if args.bare else {_folder(skill): _skill_case(skill) for skill in plugin.skills}
    if name or not cases:
        name = name or "first-case"
        cases = {name: cases.get(name) or _case("Say what you can help me with.", "answers this")}
    else:
        cases[UNRELATED] = _unrelated_case()
    evals = find_target(str(root), Settings(dir=args.eval_dir)).evals
    for folder, files in cases.items():
        exists = (evals / folder).exists()
        print(printable(f"{'kept ' if exists else 'wrote'} {evals / folder}"))
        if exists:
            continue
        for file, text in files.items():
            (evals / folder / file).parent.mkdir(parents=True, exist_ok=True)
            (evals / folder / file).write_text(text, encoding="utf-8")
    print("Edit the prompts and graders, then try `plugineval check` and `plugineval run`.")
    return 0


def _folder(skill: "Skill") -> str:
    name = re.sub(r"[^\w.-]+", "-", skill.id.partition(":")[2])
    return f"{name}-skill" if name in ("results", "mocks", "node_modules", UNRELATED) else name


def _case(prompt: str, passes: str) -> dict[str, str]:
    return {"prompt.md": _PROMPT.format(prompt), "graders/quality.md": _RUBRIC.format(passes)}


def _skill_case(skill: "Skill") -> dict[str, str]:
    purpose = (skill.summary or skill.id).rstrip(".")
    passes = f"does this job, or asks for just what it needs to do it: {purpose}"
    if skill.is_command or not skill.model_may_invoke or not skill.summary:
        return _case(f"/{skill.id}", passes)
    names = "|".join(re.sub(r"([^\w:-])", r"\\\1", alias) for alias in dict.fromkeys(skill.aliases))
    pattern = json.dumps(f'"skill":"/?({names})"', ensure_ascii=False)
    fired = f"---\ntype: tool_used\ntool: Skill\ninput_match: {pattern}\n---\n"
    return _case(f"I need help with this: {purpose}.", passes) | {"graders/skill-fired.md": fired}


def _unrelated_case() -> dict[str, str]:
    never = "type: tool_used\ntool: Skill\nmin: 0\nmax: 0\narm: both"
    return {
        "prompt.md": _PROMPT.format("What is 17 times 23?"),
        "graders/answer.md": "---\ntype: regex\n---\n391\n",
        "graders/no-skill.md": f"---\n{never}\n---\n",
    }
