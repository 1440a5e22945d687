"""Turns a search, finished or not, into its result and into words."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from ...reports import wording as words
from ...results.sequential import RegressionTest
from ...results.statistics import t_interval
from ...suite.planned import PlannedCase
from ...text import plural
from .confirm import Gain, mean_of
from .lab import Proposal
from .result import ConfirmationResult, HeldOutCase, ImproveResult, ProposalResult, RegressionResult
from .search import Ending, Search
from .split import FEWEST_CASES
from .subject import MORE_CASES
from .wordings import Body, Wording

REASONS: dict[Ending, str] = {
    "confirmed": "It did better on fresh runs of the held-out cases, and no case was found worse.",
    "nothing fails": "Every run of the skill's cases has full marks, so there is nothing to mend.",
    "too few cases": (
        f"Fewer than {FEWEST_CASES} cases load the skill, too few to hold any out. If it should "
        f"have fired, improve its description first; otherwise {MORE_CASES}."
    ),
    "too few failures": (
        "Only one case fails, and it cannot both teach the proposer and be held out. "
        f"It needs others like it: {MORE_CASES}."
    ),
    "no usable proposal": "Every proposal broke a rule.",
    "no better proposal": "No proposal did better than the original on the training cases.",
    "not confirmed": "On fresh runs of the held-out cases, the best proposal showed no sure gain.",
    "regressed": "The best proposal gains on the held-out cases, but makes others worse.",
    "may regress": "The best proposal gains on the held-out cases, but may make others worse.",
    "runs lost": "Too many runs were lost. Mend the cause, and run the same command again.",
    "stopped": "It stopped before the end.",
}


def describe(result: ImproveResult, search: Search, wording: Wording) -> None:
    """Fills in all but the patch."""
    subject = wording.subject
    cases = {planned.key: planned for planned in (*subject.own, *subject.rest)}
    result.ending = search.ending
    if search.ending not in ("runs lost", "stopped"):
        result.result = "patch" if search.ending == "confirmed" else "no gain found"
    result.skill = subject.skill.id
    result.file = str(subject.skill.path)
    if search.halves:
        result.training = [cases[key].case.name for key in search.halves.training]
        result.held_out = [cases[key].case.name for key in search.halves.held_out]
    proposals = dict.fromkeys(search.proposals)
    result.proposals = [_proposal(each, search.winner, wording) for each in proposals]
    if search.gain and not search.gain.unmeasured:
        result.confirmation = _confirmation(search.gain, cases)
    if search.harm:
        result.regression = _regression(search.harm, cases)


def headline(result: ImproveResult) -> str:
    """The result in a few words."""
    subject = f"the {result.part} of {result.skill or 'a skill'}"
    titles = {
        "patch": f"A confirmed patch for {subject}",
        "no gain found": f"No gain found for {subject}",
        "undecided": f"Undecided about {subject}",
    }
    return titles[result.result]


def findings(result: ImproveResult) -> Iterator[tuple[str, str]]:
    """The evidence, as labelled sentences."""
    gain = result.confirmation
    if gain:
        size = f"{plural(gain.pairs, 'fresh pair')} of runs on {plural(len(gain.cases), 'case')}"
        scores = f"{words.score(gain.before)} before, {words.score(gain.after)} after"
        test = f"evidence {gain.evidence:.3g}, where {gain.needed:g} confirms"
        yield "Held out", f"{scores} ({words.delta(gain.gain)}), in {size}; {test}."
    if gain and gain.interval:
        span = f"{words.delta(gain.interval.low)} to {words.delta(gain.interval.high)}"
        reach = "so it should carry to others like them"
        if gain.interval.low <= 0:
            reach = "so these cases do not show a gain on others"
        yield "Over cases", f"The 95% interval of the gain is {span}, {reach}."
    harm = result.regression
    if harm:
        found = f"{harm.finding}: {words.listing(harm.cases)}" if harm.cases else harm.finding
        checked = plural(harm.checked, "selected case" if harm.is_selection else "case")
        again = f", {harm.suspects} of them again on fresh runs" if harm.suspects else ""
        yield "Regressions", f"{checked} checked{again}; {found}."


def _proposal(proposal: Proposal, winner: str | None, wording: Wording) -> ProposalResult:
    text = "" if proposal.is_lost else proposal.wording
    if text and isinstance(wording, Body):
        text = wording.change_in(text)
    if proposal.refusal:
        return ProposalResult(text=text, fate="refused", refusal=proposal.refusal)
    return ProposalResult(text=text, fate="best" if proposal.wording == winner else "passed over")


def _confirmation(gain: Gain, cases: Mapping[str, PlannedCase]) -> ConfirmationResult:
    held_out = [
        HeldOutCase(
            name=cases[key].case.name,
            prompt=cases[key].case.task.prompt,
            pairs=len(before),
            before=fmean(before),
            after=fmean(gain.after[key]),
        )
        for key, before in gain.before.items()
    ]
    return ConfirmationResult(
        confirmed=gain.is_confirmed,
        before=mean_of(gain.before),
        after=mean_of(gain.after),
        gain=mean_of(gain.after) - mean_of(gain.before),
        interval=t_interval([case.after - case.before for case in held_out]),
        pairs=sum(case.pairs for case in held_out),
        evidence=gain.evidence,
        needed=gain.needed,
        cases=held_out,
    )


def _regression(test: RegressionTest, cases: Mapping[str, PlannedCase]) -> RegressionResult:
    named = test.unmeasured or test.culprits or test.in_doubt
    if test.has_regressed:
        named = test.culprits
    elif test.finding == "no regression found":
        named = []
    return RegressionResult(
        finding=test.finding,
        checked=len(cases),
        suspects=len(test.records),
        cases=[cases[key].case.name for key in named],
    )
