"""The commands that only read, and so need no Bash rule of their own."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from .access import Access
from .shell_syntax import Word

_TAKE_NO_PATH = (
    *("basename", "date", "dirname", "echo", "false", "id", "pwd", "seq", "sleep", "tr", "true"),
    *("uname", "which", "whoami"),
)
# Each command, with its options that write, run a program or read files that it does not name.
_COMMANDS = {
    **dict.fromkeys(("cat", "cd", "cut", "diff", "head", "stat", "tail"), ""),
    **dict.fromkeys(("ls", "cmp", "nl", "tac", "realpath", "readlink"), ""),
    **dict.fromkeys(_TAKE_NO_PATH, ""),
    "file": "-C -f -m --compile --files-from --magic-file",
    **dict.fromkeys(("test", "["), "-v -R"),  # bash evaluates a subscript in a variable's name
    "jq": "-f -L --from-file --rawfile --slurpfile --library-path",
    "tree": "-o -R -l",
    "date": "-s -f -r --set --file --reference",
    "du": "--files0-from",
    "wc": "--files0-from",
    "grep": "-R --dereference-recursive",
    "sort": "-o -T --output --temporary-directory --compress-program --files0-from",
    "git": "--output --ext-diff --textconv --filters --open-files-in-pager -O --help",
}
_SEARCH = {"diff", "du", "find", "grep", "tree"}
_FIND_ACTS = re.compile(r"-(exec|execdir|ok|okdir|delete|fls|fprint\w*|files0-from|follow|L)")
_GIT_READS = {
    *("status", "diff", "log", "show", "blame", "grep", "shortlog", "describe", "ls-files"),
    *("ls-tree", "cat-file", "rev-parse", "rev-list", "merge-base"),
}
_GIT_LISTS = re.compile(
    r"(branch|tag|remote)( (-[alrv]+|--(all|list|remotes|verbose|show-current)))*|stash list|reflog"
)
_MOST_MATCHES = 1000


def only_reads(words: Sequence[Word], access: Access, cwd: Path) -> bool:
    """Whether the command changes nothing, and names only paths that the run may read."""
    expanded = _expand(words, cwd)
    if not expanded:
        return False
    name, *arguments = expanded
    if not _is_harmless(name, arguments):
        return False
    refusal = access.search_refusal if name in _SEARCH else access.read_refusal
    return all(path == os.devnull or not refusal(cwd / path) for path in _paths(name, arguments))


def _expand(words: Sequence[Word], cwd: Path) -> list[str] | None:
    expanded: list[str] = []
    for word in words:
        if word.value is None:
            return None
        found = glob.iglob(word.value, root_dir=cwd) if word.is_glob else ()
        matches = list(itertools.islice(found, _MOST_MATCHES))
        if len(matches) == _MOST_MATCHES:
            return None
        expanded += matches or [word.value]
    return expanded


def _is_harmless(name: str, arguments: list[str]) -> bool:
    if name == "find":
        return not any(map(_FIND_ACTS.fullmatch, arguments))
    if name == "sed":  # only to print lines, since a script can write and run
        return bool(re.fullmatch(r"-n [\d,$]+p( [^- ]\S*)*", " ".join(arguments)))
    if name == "uniq":  # a second file is written
        return (
            sum(word == "-" or not word.startswith("-") for word in arguments) <= 1
            and "--" not in arguments
        )
    if name not in _COMMANDS:
        return False
    if any(_gives(word, option) for option in _COMMANDS[name].split() for word in arguments):
        return False
    if name == "git":
        rest = [word for word in arguments if word != "--no-pager"]
        return bool(rest) and (rest[0] in _GIT_READS or bool(_GIT_LISTS.fullmatch(" ".join(rest))))
    if name == "cd":  # alone, or with `-`, it goes to a place that it does not name
        return len(arguments) == 1 and not arguments[0].startswith("-")
    return True


def _gives(word: str, option: str) -> bool:
    """Long options may be abbreviated, and short ones run together."""
    if option.startswith("--"):
        return len(word) > 2 and word != "--text" and option.startswith(word.partition("=")[0])
    return bool(re.match(rf"-(?!I)[a-zA-Z]*{option[1]}", word))


def _paths(name: str, arguments: list[str]) -> list[str]:
    """Every argument that could be a path. One that is not passes as a file in the workspace."""
    if name in _TAKE_NO_PATH:
        return []
    if name == "find":
        tests = (i for i, word in enumerate(arguments) if re.match(r"-[a-z]|[(!]", word))
        arguments = arguments[: next(tests, None)]
    plain = [word for word in arguments if not word.startswith("-")]
    options = [word for word in arguments if word.startswith("-")]
    if name == "grep" and not any(re.match(r"-[a-zA-Z]*[ef]|--(reg|file)", o) for o in options):
        plain = plain[1:]  # the pattern
    attached = [re.sub(r"^--[^=]*=?|^-[a-zA-Z]*", "", option) for option in options]
    return [".", *plain, *(attached if name != "cut" else [])]
