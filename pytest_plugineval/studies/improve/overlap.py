"""Finds the words that one text has taken from another."""

import re
from collections.abc import Container, Iterable, Sequence

PASTED_WORDS = 7
SHORTEST_PASTED_PROMPT = 3
QUOTED_WORDS = 4
WITHHELD = "[withheld]"

# These scripts put no space between words, so each character counts as half of one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_QUOTED = re.compile(r"`([^`\n]+)`|\"([^\"\n]+)\"|\u201c([^\u201d\n]+)\u201d|(?<!\w)'([^'\n]+)'")
_NAME = re.compile(r"(?<=[a-z,:] )[A-Z][a-z]+(?![^\W_])")
_LONGEST_COMMON_WORD = 3

Phrase = tuple[str, ...]


def pastes(text: str, original: str, prompts: Iterable[str]) -> bool:
    """Whether a text has a stretch of a prompt, or all of a short one, that the original lacks."""
    ours = _spelled(_words(text))
    before = _spelled(_words(original))
    for prompt in prompts:
        words = _words(prompt)
        scale = 2 if re.search(f"[{_UNSPACED}]{{4}}", prompt) else 1
        if len(words) < SHORTEST_PASTED_PROMPT * scale:
            continue
        for phrase in map(_spelled, _phrases(words, PASTED_WORDS * scale)):
            if phrase in ours and phrase not in before:
                return True
    return False


def giveaways(sources: Iterable[str], answers: Iterable[str]) -> set[Phrase]:
    """What would give a grader's source or an expected answer away, if a judge repeated it.

    Of a source, that is any few words in a row and whatever looks like an answer: a number, a name
    or what stands in quotes. Of an answer, it is also every word but the shortest.
    """
    phrases: set[Phrase] = set()
    for answer in answers:
        phrases.update((word,) for word in _words(answer) if len(word) > _LONGEST_COMMON_WORD)
        phrases |= giveaways([answer], [])
    for source in sources:
        phrases.update(_phrases(_words(source), QUOTED_WORDS))
        for quoted in _QUOTED.findall(source):
            phrases.update(_phrases(_words("".join(quoted)), QUOTED_WORDS))
        literals = [word for word in _WORD.findall(source) if _is_literal(word)]
        phrases.update((word.casefold(),) for word in [*literals, *_NAME.findall(source)])
    return phrases


def withhold(text: str, phrases: Container[Phrase], known: str) -> str:
    """A text without these phrases, but for those that its reader knows anyway."""
    seen = _spelled(_words(known))
    found = list(_WORD.finditer(text))
    words = [each[0].casefold() for each in found]
    hidden: set[int] = set()
    for start in range(len(words)):
        for end in range(start + 1, min(start + QUOTED_WORDS, len(words)) + 1):
            phrase = tuple(words[start:end])
            if phrase in phrases and _spelled(phrase) not in seen:
                hidden.update(range(start, end))

    pieces = []
    position = 0
    for index in sorted(hidden):
        if index - 1 not in hidden:
            pieces += [text[position : found[index].start()], WITHHELD]
        position = found[index].end()
    return "".join([*pieces, text[position:]])


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _phrases(words: Sequence[str], length: int) -> list[Phrase]:
    """Every so many words in a row, or all of them if there are fewer."""
    starts = range(max(len(words) - length, 0) + 1) if words else []
    return [tuple(words[start : start + length]) for start in starts]


def _spelled(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _is_literal(word: str) -> bool:
    is_shouted = len(word) > 1 and word.isupper() and word not in ("PASS", "FAIL")
    return is_shouted or any(letter.isdigit() for letter in word)
