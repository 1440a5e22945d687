"""From the checks of an evals.json entry to graders."""

import re
from collections.abc import Iterator
from typing import Any

from ...errors import FileError, FileErrors
from ...graders.base import Grader
from ...graders.checklist import Check, Checklist
from ...graders.typed_checks import FileMade, OutputMatches
from ...parsing.located_json import Items
from ...parsing.yamlfile import Map, SourceLine
from ...processes.javascript import regex_error
from ...text import as_text, compact, one_line
from .entries import label_in, switch_in

CHECK_KEYS = ("expectations", "assertions", "expected_behavior")
REFERENCE_KEYS = ("expected_output", "ground_truth")

_AGAINST_REFERENCE = "The work agrees in substance with the reference answer, or does what it says."
_AGAINST_REQUEST = "The work does all that the request asks, and does it correctly."

# By type, whether what it gives must be found.
_PHRASES = {"content_contains": True, "contains_phrase": True, "contains": True}
_PHRASES |= {"not_contains": False, "not_contains_phrase": False, "content_not_contains": False}
_PATTERNS = {"content_regex": True, "contains_pattern": True, "regex": True}
_PATTERNS |= {"not_contains_pattern": False}
_TEXT_KEYS = ("text", "description", "assertion", "check", "criterion", "criteria", "expectation")
# A check of an unknown type that has only these keys is a sentence, which a judge can rule on.
_LABEL_KEYS = {*_TEXT_KEYS, "id", "name", "type", "category", "weight", "severity", "priority"}
_INLINE_FLAGS = re.compile(r"\(\?([ims]+)\)")
_LONGEST_DESCRIPTION = 500

Sourced = tuple[Grader, SourceLine]


def has_expectations(entry: Map) -> bool:
    """Whether an entry says anything about the answer."""
    return any(entry.get(key) for key in (*CHECK_KEYS, *REFERENCE_KEYS))


def graders_of(entry: Map, prompt: str) -> list[Sourced]:
    """One for each check or, with none, one for the reference answer. Raises FileErrors."""
    reference_key = next((key for key in REFERENCE_KEYS if entry.get(key)), None)
    graders: list[Sourced] = []
    errors = []
    for number, (check, place) in enumerate(_checks(entry), 1):
        name = label_in(check, "name", "id") or f"check-{number}"
        while any(name == grader.name for grader, _ in graders):
            name = f"{name}-{number}"
        try:
            graders.append((_grader(check, name, place), place))
        except FileError as error:
            errors.append(error)
    if errors:
        raise FileErrors(errors)
    if not graders and reference_key:
        place = entry.places[reference_key]
        graders.append((Check(name="expected-output", criteria=_AGAINST_REFERENCE), place))
    elif not graders:
        graders.append((Check(name="does-what-is-asked", criteria=_AGAINST_REQUEST), entry.place))

    judged = [grader for grader, _ in graders if isinstance(grader, Check)]
    reference = as_text(entry[reference_key]) if reference_key else None
    checklist = Checklist(prompt, reference, tuple(dict.fromkeys(g.criteria for g in judged)))
    for grader in judged:
        grader.join(checklist)
    return graders


def _checks(entry: Map) -> Iterator[tuple[Any, SourceLine]]:
    for key in CHECK_KEYS:
        value = entry.get(key)
        if isinstance(value, Items):
            yield from value.located()
        elif value:
            yield value, entry.places[key]


def _grader(check: Any, name: str, place: SourceLine) -> Grader:
    if isinstance(check, str) and check.strip():
        return Check(name=name, criteria=check.strip())
    if not isinstance(check, Map):
        raise _unmappable(check, place)
    kind = label_in(check, "type").lower().replace("-", "_")
    if kind in _PHRASES or kind in _PATTERNS:
        return _output_matches(check, kind, name)
    if kind == "file_exists":
        return _file_made(check, name)
    if kind and not check.keys() <= _LABEL_KEYS:
        known = "contains, not_contains, regex, not_contains_pattern or file_exists"
        cure = f"write it as a sentence for the judge, or use the type {known}"
        raise check.places["type"].error(f"no check has the type `{one_line(kind, 60)}`; {cure}")
    sentence = label_in(check, *_TEXT_KEYS)
    if not sentence and " " in label_in(check, "name"):
        sentence = label_in(check, "name")
    if not sentence:
        raise _unmappable(check, place)
    return Check(name=name, criteria=sentence)


def _unmappable(check: Any, place: SourceLine) -> FileError:
    cure = 'write a sentence in quotes, or {"text": "..."}'
    return place.error(f"{one_line(compact(check), 80)} is not a check; {cure}")


def _output_matches(check: Map, kind: str, name: str) -> OutputMatches:
    key = next((k for k in ("value", "phrase", "pattern", "regex", "text") if k in check), "value")
    given = check.get(key)
    if type(given) not in (str, int, float) or given == "":
        raise check.place.error(f"a `{kind}` check needs the text to look for; add `value`")
    flags = {"m"}
    if switch_in(check, "case_sensitive") is False or switch_in(check, "ignore_case"):
        flags.add("i")
    pattern = str(given)
    inline = _INLINE_FLAGS.match(pattern)
    if kind in _PHRASES:
        pattern = re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", pattern)
    elif inline:
        flags.update(inline[1])
        pattern = pattern[inline.end() :]
    letters = "".join(sorted(flags))
    problem = regex_error(pattern, letters)
    if problem:
        cure = "escape special characters with \\\\"
        raise check.places[key].error(f"this is not a JavaScript regex ({problem}); {cure}")
    return OutputMatches(
        name=name,
        description=_description(check),
        pattern=pattern,
        flags=letters,
        is_wanted=(_PHRASES | _PATTERNS)[kind],
    )


def _file_made(check: Map, name: str) -> FileMade:
    path = label_in(check, "path", "file", "value")
    pattern = label_in(check, "pattern") or None
    if not (path or pattern):
        raise check.place.error("a `file_exists` check needs the file; add `path`")
    return FileMade(name=name, description=_description(check), path=path, pattern=pattern)


def _description(check: Map) -> str | None:
    return one_line(label_in(check, "description", "text"), _LONGEST_DESCRIPTION) or None
