"""Reads the verdict in a judge's reply. In doubt it finds none, and the judge is asked again."""

import json
import re

from ..jsontext import is_ordinary
from ..text import Json

_LONGEST = 40_000  # characters at each end of a reply, which bounds the patterns' work

_THINKING = re.compile(r"\A\s*<(think|thinking|scratchpad)>.*?</\1>", re.DOTALL | re.IGNORECASE)
_FENCE = re.compile(r"^[ \t]*```.*$", re.MULTILINE)
_OPENING_VERDICT_TAG = re.compile(r"<(verdict|answer|result|grade)>", re.IGNORECASE)
_TAG = re.compile(r"</?\w+>")
_QUOTATION = re.compile(
    r"\b(says|said|wrote|writes|states|claims|prints|printed|contains|reads|ends with):? "
    r"[\"\u201c`][^\"\u201d`]{0,300}[\"\u201d`]"
)
_EMPHASIS = re.compile(r"[*_`~#\"\u201c\u201d\[\]{}]|\\(boxed|text(bf)?)|\$")
_NOT_LETTERS = re.compile(r"[\W_]+")
_WHOLE_WORDS = {"PASS": True, "FAIL": False}
_WHOLE_WORDS |= dict.fromkeys(("NOTPASS", "NOTAPASS", "NOPASS", "DOESNOTPASS"), False)

_WORD = r"(?P<negated>(?:does )?not (?:a )?)?(?P<word>pass(?:ed|es)?|fail(?:ed|s)?)"
# What may follow a verdict: the end of its clause or its reason, and not "on this one".
_ENDS = (
    r"(?='?\s*(?:$|\|$|[^\w\s?/|'-]|-+\s|-+$)| (?-i:[A-Z][a-z])"
    r"| (?:because|since|as|overall|here|with|but|despite|although|though)\b)"
)
_ALTERNATIVE = r"(?!\W*(?:or|if|unless|when|whenever|provided|otherwise)\b)"
_STATED = rf"{_WORD}\b{_ALTERNATIVE}{_ENDS}"
_SYMBOLS = r"[^\w\n]{0,8}"
_LABELS = "verdict|grade|result|answer|decision|judge?ment|vote|conclusion|outcome|rating"
_LABELS += "|assessment|evaluation|determination|status|score|overall|final"
_QUALIFIERS = r"(?:(?:my|the|our|final|overall|corrected|revised|grading|rubric) ){0,3}"
_ADVERBS = r"(?:(?:therefore|thus|clearly|overall|still|also|then|so|clear|definite) )?"
_SUBJECT = (
    r"(?:it|this|that|(?:the|this) (?:agent's |new |final ){0,2}"
    r"(?:reply|response|answer|message|work|output|run|evidence|submission|file|agent|result))"
)
_CLAUSE_START = r"(?:^|[.!;:,\u2014\u2013] ?| - |\b(?:so|therefore|thus|hence|overall|but) )"

_OWN_LABEL = re.compile(
    rf"(?:^{_SYMBOLS}|[.!,] ?){_QUALIFIERS}(?:verdict|final \w+|overall(?: \w+)?)"
    rf"(?: is)?{_SYMBOLS}(?:an? )?{_STATED}",
    re.IGNORECASE,
)
_LABELLED = re.compile(
    rf"(?:^{_SYMBOLS}|[.!,] ?){_QUALIFIERS}(?:{_LABELS}) ?[:=\u2014\u2013-]{_SYMBOLS}{_STATED}",
    re.IGNORECASE,
)
_PROSE = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:verdict|grade|decision|judge?ment|vote|my answer) (?:here )?"
        rf"(?:is|must be|would be|has to be):? {_ADVERBS}(?:an? )?{_ADVERBS}{_STATED}",
        rf"{_CLAUSE_START}{_SUBJECT}(?: is|'s| earns| gets| counts as| deserves) {_ADVERBS}"
        rf"(?:an? )?{_ADVERBS}{_STATED}",
        rf"\bI(?: would| will|'d|'ll| must)? "
        rf"(?:(?:rate|grade|mark|score|judge|give|call) {_SUBJECT}"
        rf"(?: as)?|vote|say|conclude) (?:an? )?{_STATED}",
        rf"\b(?:should|must) be (?:marked|graded|rated|scored)(?: as)? (?:an? )?{_STATED}",
        rf"{_CLAUSE_START}{_SUBJECT} {_ADVERBS}"
        r"(?:(?P<negated>(?:does|did|would|can|could|will) ?not |(?:does|did|ca|wo)n't )"
        r"|(?=passes|fails))(?P<word>pass(?:es)?|fails?)"
        r"(?:(?: to meet| to satisfy)? (?:the|this|all|all the|every) (?:rubric|criteri\w+))?"
        rf"\b{_ALTERNATIVE}{_ENDS}",
    )
]
# In capitals, the word is a verdict wherever it opens a line or closes one as a clause of its own.
_CAPITALS = r"(?P<negated>NOT )?(?P<word>PASS|FAIL)"
_OPENS = re.compile(rf"^{_SYMBOLS}{_CAPITALS}\b(?i:{_ALTERNATIVE}){_ENDS}")
_OPENS_REPLY = re.compile(rf"^{_SYMBOLS}{_WORD}(?:[.:]| ?[\u2014\u2013]| -) ", re.IGNORECASE)
_ALONE = re.compile(rf"^{_SYMBOLS}{_WORD}[^\w?]*$", re.IGNORECASE)
_CLOSES = re.compile(
    r"(?:[.!),;:]\s|[\uff1a\u2014\u2013\u2192]|\s-+>?|=>|\b(?i:so|therefore|thus|hence) (?:an? )?)"
    rf"{_SYMBOLS}{_CAPITALS}[^\w?]{{0,4}}$"
)
# Earlier in its sentence, these make a verdict a supposition.
_SUPPOSING = re.compile(
    r"(?:^|[.!?] )(?:if|unless|had|were|with)\b[^.!?]*$"
    r"|\b(?:whether|not sure|unsure|doubt|maybe|perhaps)\b[^.!?,;]*$",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"\s*(?:[-*+\u2022|>]\s|\d+[.)]\s)")
_UNDECIDED = re.compile(
    r"\b(?:can ?not|can't|unable to|won't|will not|not able to|impossible to|"
    r"decline to|rather not) "
    r"(?:\w+ ){0,2}?(?:say|tell|determine|decide|judge|grade|evaluate|assess|give)\b",
    re.IGNORECASE,
)


def read_vote(reply: str) -> bool | None:
    """True for PASS, False for FAIL, and None for a reply that states neither plainly."""
    if len(reply) > 2 * _LONGEST:
        reply = f"{reply[:_LONGEST]}\n{reply[-_LONGEST:]}"
    parts = _FENCE.split(_THINKING.sub("", reply))
    # A fenced block is a quotation, unless the reply has nothing else to end with.
    verdict = _read("".join(parts[::2]))
    if verdict is None and len(parts) > 2 and not parts[-1].strip():
        return _read(parts[-2])
    return verdict


def _read(text: str) -> bool | None:
    raw_lines = [line for line in text.splitlines() if line.strip()]
    if not raw_lines:
        return None
    lines = [_plain(line) for line in raw_lines]
    # The judge was asked to end with its verdict, so the last that stands out decides.
    for index in reversed(range(len(lines))):
        verdict = _standing_out(raw_lines[index], lines[index])
        if verdict is not None:
            later = _marked(_unlisted(raw_lines[index + 1 :]))
            return None if (not verdict) in later else verdict
    unlisted = _unlisted(raw_lines)
    stated = _marked(unlisted) + _verdicts(_OPENS_REPLY, unlisted[:1])
    stated += _verdicts(_ALONE, unlisted[-1:])
    stated = stated or [each for pattern in _PROSE for each in _verdicts(pattern, unlisted)]
    if len(set(stated)) != 1 or _UNDECIDED.search(lines[-1]):
        return None
    return stated[0]


def json_objects(reply: str) -> list[Json]:
    """The JSON objects in a reply, whatever prose and fences stand around them."""
    decoder = json.JSONDecoder(strict=False)  # models write raw line breaks inside strings
    found = []
    end = 0
    for opening in re.finditer(r'\{\s*"', reply):
        if opening.start() < end:
            continue
        try:
            value, end = decoder.raw_decode(reply, opening.start())
            if is_ordinary(value):
                found.append(value)
        except ValueError:
            continue
        except RecursionError:
            break
    return found


def _plain(line: str) -> str:
    line = _QUOTATION.sub("quotes something", line)
    line = _TAG.sub(" ", _OPENING_VERDICT_TAG.sub(". Verdict: ", line))
    return " ".join(_EMPHASIS.sub("", line).replace("\u2019", "'").split())


def _standing_out(raw_line: str, line: str) -> bool | None:
    """The verdict of a line that holds nothing else, or that calls it the verdict."""
    word = _WHOLE_WORDS.get(_NOT_LETTERS.sub("", _TAG.sub("", raw_line)).upper())
    if word is not None and not line.endswith("?"):
        return word
    labelled = _verdicts(_OWN_LABEL, [line])
    return labelled[0] if len(set(labelled)) == 1 else None


def _unlisted(raw_lines: list[str]) -> list[str]:
    """A verdict in a list is on one criterion, and one in a quotation is not the judge's."""
    return [_plain(line) for line in raw_lines if not _LIST_ITEM.match(line)]


def _marked(lines: list[str]) -> list[bool]:
    """The verdicts that a label or capitals mark within longer lines."""
    return [each for pattern in (_LABELLED, _OPENS, _CLOSES) for each in _verdicts(pattern, lines)]


def _verdicts(pattern: re.Pattern[str], lines: list[str]) -> list[bool]:
    verdicts = []
    for line in lines:
        for found in pattern.finditer(line):
            start = found.start("word")
            if _SUPPOSING.search(line[max(start - 200, 0) : start]):
                continue
            passes = found["word"].lower().startswith("pass")
            if not found["negated"]:
                verdicts.append(passes)
            elif passes:  # "does not fail" is not yet a PASS
                verdicts.append(False)
    return verdicts
