"""Write a starter suite from the plugin's own skills.

One case for each skill, one in which no skill may fire, and a triggers.yaml. At a marketplace's
root, it does so for every plugin. Calls no model and never overwrites.
Replace each prompt with a request as a real user would make it.

With --draft, a model writes the cases. With --from-transcript, a saved conversation becomes one.
"""

import argparse
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..suite.starter_text import (
    ANSWERS,
    BLANK_PROMPT,
    DOES_THE_JOB,
    REQUEST_OPENING,
    stand_in_rubric,
)

if TYPE_CHECKING:
    from ..subject.components import Skill
    from ..subject.plugin import Plugin

UNRELATED = "unrelated-request"
DRAFT_CEILING_USD = 2

_RESERVED = ("results", "mocks", "node_modules")
_TRIGGERS = """\
# Under each skill, requests that it should take. Write five to ten in real users' words.
{}# Requests that no skill of yours should take. Near misses tell you the most.
none:
  - What is 17 times 23?
"""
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
{}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="write only this case, for the skill of that name if there is one; or a plugin's "
        "path; with --draft, the skill to draft",
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--bare", action="store_true", help="write one blank case, named NAME")
    kind.add_argument(
        "--draft", action="store_true", help="have a model write cases and triggers; this costs"
    )
    kind.add_argument(
        "--from-transcript",
        type=Path,
        metavar="FILE",
        help="write a regression case from a conversation that Claude Code saved",
    )
    parser.add_argument("--model", help="with --draft, the model that writes (default: sonnet)")
    parser.add_argument(
        "--max-cost-usd",
        metavar="USD",
        help=f"with --draft, the most that it may ask for (default: {DRAFT_CEILING_USD})",
    )
    parser.add_argument(
        "--turn",
        type=int,
        metavar="N",
        help="with --from-transcript, the request that went wrong, from 1 (default: the last)",
    )
    parser.add_argument(
        "--expect", metavar="TEXT", help="with --from-transcript, what a good reply does"
    )
    parser.add_argument("--eval-dir", metavar="DIR", help="the eval folder (default: evals)")


def execute(args: argparse.Namespace) -> int:
    from ..layout import holds_skills, is_plugin, nearest_plugin
    from ..settings import Settings
    from ..suite.discovery import find_target

    _check_flags(args)
    name = args.name
    here = Path.cwd()
    if name and Path(name).is_dir() and holds_skills(Path(name)):
        here = Path(name).resolve()
        name = None
    if name and (not re.fullmatch(r"\w[\w.-]*", name) or name in _RESERVED):
        raise UsageError(f"a case cannot be named {name!r}; use letters, digits and -")
    is_collection = holds_skills(here) and not is_plugin(here)
    top = here if is_collection else nearest_plugin(here, Path("/")) or here
    is_one_case = bool(args.bare or args.from_transcript or (name and not args.draft))
    plugins = _plugins_at(top, only_its_own=is_one_case)
    if not plugins:
        places = ".claude-plugin, SKILL.md, skills/ or .claude/skills"
        raise UsageError(f"{here} is not in a plugin; run this beside {places}")
    for plugin in plugins:
        if plugin.problem:
            raise UsageError(plugin.problem)
    if is_one_case and not (len(plugins) == 1 and is_plugin(plugins[0].root)):
        raise UsageError("one case needs one plugin; run this in a plugin's or a skill's folder")

    # A case finds only a plugin that it lies in, so skills that have none get triggers alone.
    by_home: dict[Path, list[Plugin]] = {}
    for plugin in plugins:
        by_home.setdefault(plugin.root if is_plugin(plugin.root) else top, []).append(plugin)
    targets = {home: find_target(str(home), Settings(dir=args.eval_dir)) for home in by_home}
    if args.from_transcript:
        return _from_transcript(args, name, plugins[0], targets[plugins[0].root].evals)
    if args.draft:
        evals_of = {plugin: targets[home].evals for home in by_home for plugin in by_home[home]}
        return _draft(args, name, evals_of)
    for home, housed in by_home.items():
        evals = targets[home].evals
        if is_plugin(home):
            for folder, files in _cases(housed[0], name, is_bare=args.bare).items():
                _write(evals / folder, {evals / folder / file: files[file] for file in files})
        triggers = None if name or args.bare else _triggers(housed)
        if triggers:
            _write(evals / "triggers.yaml", {evals / "triggers.yaml": triggers})
    print("Edit the prompts and graders, then try `plugineval check` and `plugineval run`.")
    return 0


def _check_flags(args: argparse.Namespace) -> None:
    if not args.draft and (args.model or args.max_cost_usd):
        raise UsageError("--model and --max-cost-usd need --draft; nothing else calls a model")
    if not args.from_transcript and (args.turn is not None or args.expect):
        raise UsageError("--turn and --expect need --from-transcript FILE")


def _from_transcript(
    args: argparse.Namespace, name: str | None, plugin: "Plugin", evals: Path
) -> int:
    from ..starter.regression import RegressionCase
    from ..text import printable

    case = RegressionCase(args.from_transcript.expanduser(), args.turn, plugin)
    for line in case.write(evals, name, args.expect):
        print(printable(line))
    return 0


def _draft(args: argparse.Namespace, name: str | None, evals_of: "dict[Plugin, Path]") -> int:
    from ..settings import parse_settings
    from ..starter.draft import draft_suite

    given = {"model": args.model, "max_cost_usd": args.max_cost_usd or DRAFT_CEILING_USD}
    settings = parse_settings({key: value for key, value in given.items() if value})
    return draft_suite(evals_of, name, settings)


def _plugins_at(top: Path, *, only_its_own: bool) -> "list[Plugin]":
    """A plugin may also be the root of a marketplace that lists others."""
    from ..layout import holds_skills, is_plugin
    from ..subject.loading import load_plugin, marketplace_plugins
    from ..suite.subjects import subjects_of

    if not is_plugin(top):
        return subjects_of(top) if holds_skills(top) else []
    others = [] if only_its_own else marketplace_plugins(top)
    return [load_plugin(top), *(plugin for plugin in others if plugin.root != top)]


def _write(path: Path, files: dict[Path, str]) -> None:
    """Writes a file, or the files of a folder, unless it is there already."""
    from ..files import write_text
    from ..text import printable

    exists = path.exists()
    print(printable(f"{'kept ' if exists else 'wrote'} {path}"))
    if exists:
        return
    for file, text in files.items():
        write_text(file, text)


def _cases(plugin: "Plugin", name: str | None, *, is_bare: bool) -> dict[str, dict[str, str]]:
    """By folder, each case's files."""
    cases = {} if is_bare else {_folder(skill): _skill_case(skill) for skill in plugin.skills}
    if name or not cases:
        name = name or "first-case"
        return {name: cases.get(name) or _case(BLANK_PROMPT, ANSWERS)}
    return cases | {UNRELATED: _unrelated_case()}


def _triggers(plugins: "list[Plugin]") -> str | None:
    """None if the model can choose no skill."""
    skills = {
        skill.id: skill
        for plugin in plugins
        for skill in plugin.skills
        if skill.model_may_invoke and skill.summary
    }
    names = [skill_id.rpartition(":")[2] for skill_id in skills]
    sections = []
    requests = set()
    for skill, name in zip(skills.values(), names, strict=True):
        key = name if names.count(name) == 1 and name.lower() != "none" else skill.id
        request = _request(skill)
        if request in requests:
            request += f" Use {skill.id}."
        requests.add(request)
        written = key if re.fullmatch(r"\w[\w:-]*\w", key) else _quoted(key)
        sections.append(f"{written}:\n  - {_quoted(request)}\n")
    return _TRIGGERS.format("".join(sections)) if sections else None


def _quoted(text: str) -> str:
    from ..text import printable

    return json.dumps(printable(text), ensure_ascii=False)


def _request(skill: "Skill") -> str:
    return f"{REQUEST_OPENING}{skill.summary.rstrip('.')}."


def _folder(skill: "Skill") -> str:
    name = re.sub(r"[^\w.-]+", "-", skill.id.partition(":")[2] or skill.id)
    return f"{name}-skill" if name in (*_RESERVED, UNRELATED) else name


def _case(prompt: str, passes: str) -> dict[str, str]:
    return {
        "prompt.md": _PROMPT.format(prompt),
        "graders/quality.md": _RUBRIC.format(stand_in_rubric(passes)),
    }


def _skill_case(skill: "Skill") -> dict[str, str]:
    from ..graders.tools import skill_pattern

    purpose = (skill.summary or skill.id).rstrip(".")
    passes = DOES_THE_JOB + purpose
    if skill.is_command or not skill.model_may_invoke or not skill.summary:
        return _case(f"/{skill.id}", passes)
    pattern = json.dumps(skill_pattern([skill]), ensure_ascii=False)
    fired = f"---\ntype: tool_used\ntool: Skill\ninput_match: {pattern}\n---\n"
    return _case(_request(skill), passes) | {"graders/skill-fired.md": fired}


def _unrelated_case() -> dict[str, str]:
    never = "type: tool_used\ntool: Skill\nmin: 0\nmax: 0\narm: both"
    return {
        "prompt.md": _PROMPT.format("What is 17 times 23?"),
        "graders/answer.md": "---\ntype: regex\n---\n391\n",
        "graders/no-skill.md": f"---\n{never}\n---\n",
    }
