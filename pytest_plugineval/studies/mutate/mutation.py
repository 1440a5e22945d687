"""Finds the parts, makes the runs that their trials ask for, and gathers the results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from statistics import fmean, median_low

from ...errors import UsageError
from ...reports.wording import listing
from ...runner.plan import RunPlan
from ...subject.plugin import Plugin
from ...suite.planned import PlannedCase
from ...text import plural
from ..study import Study
from ..variants import arm_with, fresh_pair, plan_in, score_of
from .footprint import Footprint, opening_tokens
from .parts import Removable, parts_of
from .result import Fall, MutateResult, PartResult
from .screening import FIRST_BASELINE_RUNS, Usual
from .trial import Request, Score, Trial, conduct, measure_baseline

# For each part and each case that loads it, from benchmarks/mutate.py.
LIKELY_RUNS = 2.5


class Mutation:
    """Call `examine` once. `result` holds at any moment, so that may be cut short."""

    def __init__(self, study: Study, patterns: Sequence[str]) -> None:
        self._study = study
        self.parts = _chosen(_all_parts(study), patterns)
        self.result = MutateResult(parts=[_unexamined(part) for part in self.parts])
        self._cases = {
            planned.key: planned
            for planned in study.cases
            if any(_may_load(planned, part) for part in self.parts)
        }
        self._copies: dict[int, Plugin] = {}
        self._footprints: dict[str, list[Footprint]] = defaultdict(list)
        # By part, or None for the whole plugin, and by case: the sizes of first requests.
        self._openings: dict[tuple[int | None, str], list[int]] = defaultdict(list)

    def announce(self) -> None:
        """States the cost, before it is known which cases load which parts."""
        runs = {
            planned: FIRST_BASELINE_RUNS
            + LIKELY_RUNS * sum(_may_load(planned, part) for part in self.parts)
            for planned in self._cases.values()
        }
        size = f"{plural(len(self.parts), 'part')} and {plural(len(self._cases), 'case')}"
        self._study.say(f"{size}. If every case loads every part:")
        self._study.announce(runs)

    def examine(self) -> None:
        """Raises Stopped."""
        baseline = measure_baseline(self._cases, self._run)
        failing = [key for key, scores in baseline.items() if scores and not Usual.of(scores)]
        self.result.failing_cases = self._names(failing)
        trials = list(self._trials(baseline))
        likely = round(LIKELY_RUNS * sum(len(trial.screens) for trial in trials))
        self._study.say(
            f"{plural(len(trials), 'part')} to remove, in about {plural(likely, 'run')}."
        )
        try:
            conduct(trials, self._run)
        finally:
            for trial in trials:
                self._record(trial)

    def _trials(self, baseline: dict[str, list[float]]) -> Iterator[Trial]:
        """Settles the parts that need no run, and yields a trial for each of the others."""
        for index, (part, entry) in enumerate(zip(self.parts, self.result.parts, strict=True)):
            keys = [key for key, planned in self._cases.items() if _may_load(planned, part)]
            loaders = [key for key in keys if any(map(part.is_loaded_in, self._footprints[key]))]
            unmeasured = [key for key in keys if not baseline[key]]
            entry.loaded_by = self._names(loaders)
            if not loaders:
                entry.result = "undecided" if unmeasured else "unloaded"
                entry.reason = "lost runs" if unmeasured else None
                continue
            copy = self._copy_without(part)
            if copy:
                self._copies[index] = copy
                yield Trial(index, {key: baseline[key] for key in [*loaders, *unmeasured]})
            else:
                entry.reason = "not removable"

    def _copy_without(self, part: Removable) -> Plugin | None:
        """None unless the rest of the plugin still loads, or any fall would prove nothing."""
        if not part.edits:
            return None
        try:
            copy = self._study.changed(part.plugin, part.edits)
        except UsageError as error:
            self._study.warnings.append(str(error))
            return None
        return None if copy.problem else copy

    def _run(self, requests: Sequence[Request]) -> list[Score]:
        outcomes = self._study.run([self._plan(request) for request in requests])
        scores = [score_of(outcome) for outcome in outcomes]
        for request, outcome, score in zip(requests, outcomes, scores, strict=True):
            if score is not None and request.kind in ("whole", "screen"):
                self._observe(request, outcome.trace)
        return scores

    def _plan(self, request: Request) -> RunPlan:
        planned = self._cases[request.case]
        if request.part is None:
            return plan_in(planned, planned.candidate, request.number)
        part = self.parts[request.part]
        name = f"cut-{request.part + 1}"
        copy = self._copies[request.part]
        if request.kind == "screen":
            return plan_in(planned, arm_with(planned, part.plugin, copy, name), request.number)
        arm = arm_with(planned, part.plugin, copy, f"{name}-fresh")
        cut, whole = fresh_pair(planned, arm, request.number)
        return cut if request.kind == "fresh cut" else whole

    def _observe(self, request: Request, trace: str) -> None:
        tokens = opening_tokens(trace)
        if tokens is not None:
            self._openings[request.part, request.case].append(tokens)
        if request.part is None:
            planned = self._cases[request.case]
            runs_every_hook = self._study.suite.engine.runs_every_part
            self._footprints[request.case].append(
                Footprint(
                    planned.case.task, planned.candidate, trace, runs_every_hook=runs_every_hook
                )
            )

    def _record(self, trial: Trial) -> None:
        entry = self.result.parts[trial.part]
        entry.result = trial.result
        entry.reason = trial.doubt
        entry.runs = trial.runs
        entry.cases = [
            Fall(
                name=self._cases[key].case.name,
                pairs=len(trial.pairs[key]),
                score_with=fmean(pair.whole for pair in trial.pairs[key]),
                score_without=fmean(pair.cut for pair in trial.pairs[key]),
            )
            for key in trial.fallen
        ]
        if self.parts[trial.part].speaks_first:
            entry.tokens = self._tokens_saved(trial)

    def _tokens_saved(self, trial: Trial) -> int | None:
        """In the first request. The size of a later one varies too much from run to run."""
        savings = [
            median_low(self._openings[None, key]) - median_low(self._openings[trial.part, key])
            for key in trial.screens
            if self._openings[None, key] and self._openings[trial.part, key]
        ]
        return max(median_low(savings), 0) if savings else None

    def _names(self, keys: Sequence[str]) -> list[str]:
        return [self._cases[key].case.name for key in keys]


def _may_load(planned: PlannedCase, part: Removable) -> bool:
    is_in_reach = part.acts_on_probes or not planned.case.is_probe
    return is_in_reach and part.plugin in planned.candidate.under_test


def _all_parts(study: Study) -> list[Removable]:
    cases = study.cases
    plugins = dict.fromkeys(each for planned in cases for each in planned.candidate.under_test)
    leads = [planned.case.task.agent for planned in cases]
    leads += [plugin.lead_agent for plugin in plugins]
    names = [name for name in leads if name]
    hidden = [*study.suite.hidden, *study.output.private]
    parts = [part for plugin in plugins for part in parts_of(plugin, hidden, names)]
    if not parts:
        raise UsageError(
            "there is nothing to remove: these cases test no skill's text, reference file, agent "
            "or hook; aim at a plugin or a skill that has cases"
        )
    return parts


def _chosen(parts: list[Removable], patterns: Sequence[str]) -> list[Removable]:
    def fits(part: Removable, pattern: str) -> bool:
        words = (part.file, part.name, part.kind)
        return any(each == pattern or fnmatchcase(each, pattern) for each in words)

    for pattern in patterns:
        if not any(fits(part, pattern) for part in parts):
            files = listing(list(dict.fromkeys(part.file for part in parts)))
            raise UsageError(
                f"--part {pattern} matches nothing; give a heading, a kind (section, reference, "
                f"agent or hook) or one of the files: {files}"
            )
    return [part for part in parts if not patterns or any(fits(part, each) for each in patterns)]


def _unexamined(part: Removable) -> PartResult:
    section = part.section
    return PartResult(
        plugin=part.plugin.name,
        file=part.file,
        section=section.heading if section else None,
        kind=part.kind,
        name=part.name,
        lines=(section.start + 1, section.end) if section else None,
        tokens=part.tokens,
    )
