"""Why a drafted prompt would not test the skill: it names it, or gives the answer away."""

import re

from ..processes.javascript import JavaScript
from ..processes.pool import WorkerFailed
from ..subject.components import Skill
from ..text import one_line
from .brief import DraftedCase

# So many words in a row are shared by copying, and not by having the same subject.
_COPIED_WORDS = 7


def request_flaw(request: str, skill: Skill) -> str | None:
    """Of a prompt or a trigger."""
    if not request.strip():
        return "it is blank"
    if _names(request, skill):
        return "it names the skill"
    copied = _copied(request, skill.summary)
    return copied and f"it copies the skill's description: {copied!r}"


async def case_flaw(case: DraftedCase, skill: Skill, javascript: JavaScript) -> str | None:
    """Of a case whose graders are known to load."""
    flaw = request_flaw(case.prompt, skill)
    if flaw:
        return flaw
    quotes = [_copied(case.prompt, skill.body), *(_pasted(t, skill) for t in case.files.values())]
    quote = next(filter(None, quotes), None)
    if quote:
        return f"it gives the answer away, by quoting the skill: {quote!r}"
    for grader in case.graders:
        try:
            given = await _given_away(grader, case.prompt, javascript)
        except WorkerFailed as error:
            return str(error)
        if given:
            return f"it gives the answer away: `{grader['name']}` looks for {given!r}"
    return None


async def _given_away(grader: dict[str, object], prompt: str, javascript: JavaScript) -> str | None:
    if grader["type"] == "llm":
        return _copied(prompt, str(grader["criteria"]))
    if grader["type"] != "regex" or grader.get("match") == "not_contains":
        return None
    # A pattern that is tied to the reply's start is given away wherever the prompt has it.
    pattern = str(grader["pattern"]).removeprefix("^")
    (found,) = await javascript.search(pattern, str(grader.get("flags") or ""), [prompt])
    return one_line(str(found.first), 60) if found.total else None


def _names(request: str, skill: Skill) -> bool:
    """A name such as `pdf` or `commit` is also the plain word for the job, which may be used."""
    names = {skill.plugin, *(alias.rpartition(":")[2] for alias in skill.aliases)}
    kind = "(skill|plugin|command)"
    patterns = [re.escape(alias) for alias in skill.aliases if ":" in alias]
    for name in filter(None, names):
        exact = re.escape(name)
        spaced = "[ _-]".join(map(re.escape, re.split(r"[ _-]", name)))
        patterns += [f"(?<![^\\s(`\"'])/{exact}(?![/.]\\w)", f"{spaced}[`\"']? {kind}"]
        patterns.append(f"{kind} (called |named )?[`\"']?{spaced}")
        if re.search(r"[_-]", name):
            patterns.append(f"{exact}(?![/.]\\w)")
    return bool(re.search(rf"(?i)(?<![\w-])({'|'.join(patterns)})(?![\w-])", request))


def _pasted(text: str, skill: Skill) -> str | None:
    """An input may resemble the skill's examples, so only a long passage counts."""
    return _copied(text, skill.body, 4 * _COPIED_WORDS)


def _copied(text: str, source: str, length: int = _COPIED_WORDS) -> str | None:
    """The first run of words that both have."""
    known = set(_runs(source, length))
    return next((one_line(run, 80) for run in _runs(text, length) if run in known), None)


def _runs(text: str, length: int) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    return [" ".join(words[at : at + length]) for at in range(len(words) - length + 1)]
