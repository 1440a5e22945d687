"""Every option, declared once. pytest, the ini file, `plugineval run` and Python all read this."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from .errors import UsageError

MAX_CONCURRENCY = 128
_ON = {"1", "y", "yes", "t", "true", "on"}
_OFF = {"", "0", "n", "no", "f", "false", "off"}


class Option(NamedTuple):
    """How one setting is spelled, parsed and explained."""

    help: str
    metavar: str | None = None  # None for a switch
    parse: Callable[[str], Any] = str
    many: bool = False
    widens: bool = False  # a checked-in file must not be able to widen a run's access


def option(default: Any, *args: Any, **kwargs: Any) -> Any:
    """A field of Settings that is also an option. The other arguments are those of Option."""
    return field(default=default, metadata={"option": Option(*args, **kwargs)})


def number(kind: type[int] | type[float], low: float, high: float) -> Callable[[str], float]:
    """A parser of numbers from `low` to `high`."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            value = kind(text)
            if low <= value <= high and math.isfinite(value):
                return value
        noun = "whole number" if kind is int else "number"
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"give a {noun} {span}")

    return parse


def choice(*words: str) -> Callable[[str], str]:
    """A parser that takes only these words."""

    def parse(text: str) -> str:
        if text not in words:
            raise ValueError(f"give one of {', '.join(words)}")
        return text

    return parse


def concurrency(text: str) -> float | None:
    """Parses a number of runs. None stands for `auto`."""
    return None if text == "auto" else number(int, 1, MAX_CONCURRENCY)(text)


def shard(text: str) -> tuple[int, int]:
    """Parses `I/N`."""
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("give I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def path(text: str) -> Path:
    """Parses a path, which may begin with `~`."""
    return Path(text).expanduser()


def split_tools(text: str) -> list[str]:
    """Splits at commas and spaces outside parentheses."""
    words = [""]
    depth = 0
    for char in text:
        depth = max(0, depth + (char == "(") - (char == ")"))
        if depth == 0 and (char == "," or char.isspace()):
            words.append("")
        else:
            words[-1] += char
    return [word for word in words if word]


def built_in_tools(text: str) -> list[str]:
    """Parses a list of tool names."""
    names = split_tools(text)
    if not all(name.isalnum() for name in names):
        raise ValueError("give whole built-in tools, such as Bash, with no pattern or MCP name")
    return names


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """What the user chose for a pass. Make one with `parse_settings`."""

    dir: str | None = option(None, "The eval folder, below the plugin (default: evals).", "DIR")
    case: tuple[str, ...] = option((), "Only cases whose name fits.", "GLOB", many=True)
    exclude: tuple[str, ...] = option((), "Leave out cases whose name fits.", "GLOB", many=True)
    tag: tuple[str, ...] = option((), "Only cases with one of these tags.", "TAG", many=True)
    shard: tuple[int, int] | None = option(None, "Only the I-th of N parts.", "I/N", shard)
    plugin: tuple[Path, ...] = option(
        (), "The plugin, skill or folder of skills under test.", "PATH", path, many=True
    )
    beside: tuple[Path, ...] = option(
        (), "Also load this plugin or skill, in every arm.", "PATH", path, many=True
    )
    all_formats: bool = option(False, "Also collect evals.json files and trigger sets.")
    changed: str | None = option(
        None, "Only cases for which something has changed since this.", "GITREF|PATH"
    )
    runs: int | None = option(
        None, "Runs in each arm (default: the case's, or 3).", "N", number(int, 1, 50)
    )
    ablation: str | None = option(
        None,
        "none: one arm. with-without: two (default: two where a case has a plugin).",
        "MODE",
        choice("none", "with-without"),
    )
    against: str | None = option(
        None, "Make this earlier version of the plugin the other arm.", "GITREF|PATH"
    )
    engine: str | None = option(None, "api (default) or claude-code.", "NAME")
    model: str | None = option(
        None, "The agent's model, or several with commas (default: the case's, or sonnet).", "MODEL"
    )
    judge_model: str | None = option(None, "The judges' model (default: haiku).", "MODEL")
    concurrency: int | None = option(
        None, f"Runs at once: auto (default) or 1 to {MAX_CONCURRENCY}.", "N", concurrency
    )
    max_cost_usd: float | None = option(
        None, "Start nothing more once this much is spent.", "USD", number(float, 0, math.inf)
    )
    threshold: float | None = option(
        None, "The score that each case must reach (default: 1).", "0..1", number(float, 0, 1)
    )
    min_delta: float | None = option(
        None, "Fail unless the mean gain is at least this.", "-1..1", number(float, -1, 1)
    )
    no_regression: bool = option(
        False, "Fail if fresh runs show that a case is worse than in the other arm."
    )
    confirm: bool = option(False, "Give a case that is below its threshold further runs.")
    allow_tools: tuple[str, ...] = option(
        (),
        "Grant tools, such as Write or 'Bash(npm test *)'.",
        "TOOL",
        split_tools,
        many=True,
        widens=True,
    )
    disallow_tools: tuple[str, ...] = option(
        (), "Withhold built-in tools, granted or not.", "TOOL", built_in_tools, many=True
    )
    only_listed_tools: bool = option(False, "Offer only the tools that a case lists.")
    scaffold: bool = option(False, "Run each case's scaffold_script, as you.", widens=True)
    no_scaffold: bool = option(False, "Skip each case's scaffold_script.")
    sandbox: str = option(
        "strict",
        "What confines shell commands: strict (default), network or off.",
        "MODE",
        choice("strict", "network", "off"),
        widens=True,
    )
    unconfined_hooks: bool = option(
        False,
        "Run the plugin's hooks and real MCP servers as you, even where the agent can write.",
        widens=True,
    )
    mocks: str = option(
        "record",
        "record (default): use mocks/. off: start the real MCP servers.",
        "MODE",
        choice("record", "off"),
        widens=True,
    )
    allow_real_servers: bool = option(
        False, "Start the MCP servers that have no mock.", widens=True
    )
    record: bool = option(False, "Save the model's replies in each case's replies.yaml.")
    replay: bool = option(False, "Play back replies.yaml: no key, no network, no cost.")
    reuse: bool = option(False, "Take every stored run that still applies; make only the rest.")
    store: Path | None = option(
        None, "Where runs are stored (default: results/store in the eval folder).", "DIR", path
    )
    store_max_mb: float = option(
        2000, "The store's size limit (default: 2000).", "MB", number(float, 0, math.inf)
    )
    output_dir: Path | None = option(
        None, "Where results go (default: results/TIMESTAMP in the eval folder).", "DIR", path
    )
    report: Path | None = option(None, "Write the HTML report here.", "PATH", path)
    json: Path | None = option(None, "Also write the result document here.", "PATH", path)
    start_ahead: bool = option(
        False, "Start runs without waiting for a conftest.py's pytest_runtest_setup."
    )
    keep_temp: bool = option(False, "Keep each run's temporary folder.")
    debugs_graders: bool = False  # set by pytest's --pdb
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))

    def __post_init__(self) -> None:
        for first, second in _CONFLICTS:
            if getattr(self, first) and getattr(self, second):
                raise UsageError(f"{flag(first)} and {flag(second)} conflict; drop one of them")

        if len(self.models) > 1 and (self.record or self.replay):
            raise UsageError("a recording is of one model; give --eval-model just one")
        if self.ablation == "none" and (self.against or self.gated):
            raise UsageError("a comparison or a gate needs two arms; drop --eval-ablation none")

    @property
    def models(self) -> list[str]:
        """The agent's models as they were named; none if the choice is left to each case."""
        names = (name.strip() for name in (self.model or "").split(","))
        return list(dict.fromkeys(name for name in names if name))

    @property
    def is_pull_request_gate(self) -> bool:
        """Whether the question is only if this version is worse than an earlier one."""
        return bool(self.against and self.no_regression)

    @property
    def screens(self) -> bool:
        """Whether the earlier version is run only for cases that come under suspicion."""
        needs_both_arms = self.ablation or self.min_delta is not None or self.replay or self.record
        return self.is_pull_request_gate and not needs_both_arms

    @property
    def starts_servers(self) -> bool:
        """Whether a plugin's MCP servers are started where no mock stands in."""
        return self.allow_real_servers or self.mocks == "off"

    @property
    def gated(self) -> bool:
        """Whether a gate was asked for."""
        return self.no_regression or self.min_delta is not None


_CONFLICTS = [
    ("scaffold", "no_scaffold"),
    ("record", "replay"),
    ("reuse", "replay"),
    ("reuse", "record"),
]


def options() -> Iterator[tuple[str, Option]]:
    """Every option, with its name in Settings."""
    return ((f.name, f.metadata["option"]) for f in fields(Settings) if f.metadata)


def flag(name: str, prefix: str = "--eval-") -> str:
    """An option's spelling on the command line."""
    return prefix + name.replace("_", "-")


def parse_settings(given: Mapping[str, Any], environ: Mapping[str, str] | None = None) -> Settings:
    """Settings from values as typed: text, lists of text and booleans. None means not given."""
    known = dict(options())
    values: dict[str, Any] = {} if environ is None else {"environ": dict(environ)}
    for name, raw in given.items():
        if name not in known:
            raise UsageError(f"there is no option {name!r}; choose from {', '.join(known)}")
        if raw is not None:
            values[name] = _parse(name, known[name], raw)
    return Settings(**values)


def parse_switch(text: str) -> bool:
    """A switch as an ini file or a variable spells it."""
    word = text.strip().lower()
    if word not in _ON | _OFF:
        raise ValueError("give true or false")
    return word in _ON


def _parse(name: str, declared: Option, raw: Any) -> Any:
    parse = declared.parse if declared.metavar else parse_switch
    is_several = declared.many and isinstance(raw, list | tuple | set | frozenset)
    parsed: list[Any] = []
    for given in raw if is_several else [raw]:
        try:
            if isinstance(given, list | tuple | set | dict):
                raise ValueError("give one value")
            value = parse(str(given))
        except ValueError as error:
            raise UsageError(f"{flag(name)} cannot be {given!r}: {error}") from None
        parsed += value if isinstance(value, list) else [value]
    return tuple(parsed) if declared.many else parsed[0]
