"""From a skill's failing cases to a confirmed wording, or to the reason that there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...results.scoring import meets
from ...results.sequential import RegressionTest, is_suspect
from ...text import plural
from .confirm import Gain, confirm_gain, look_for_harm
from .lab import Lab, Proposal, Scores, falls_short, lead_of
from .split import Example, Split, are_enough, split

ROUNDS = 2
PROPOSALS = 3

Ending = Literal[
    "confirmed",
    "nothing fails",
    "too few cases",
    "too few failures",
    "no usable proposal",
    "no better proposal",
    "not confirmed",
    "regressed",
    "may regress",
    "runs lost",
    "stopped",
]


@dataclass
class Search:
    """Call `run`. If a Lab's exception ends that, the fields say how far it came."""

    lab: Lab
    original: str
    examples: Sequence[Example]
    rest: Sequence[str] = ()
    """The other cases that the wording could harm."""
    rounds: int = ROUNDS
    proposals_a_round: int = PROPOSALS

    ending: Ending = "stopped"
    halves: Split | None = None
    proposals: list[Proposal] = field(default_factory=list)
    winner: str | None = None
    gain: Gain | None = None
    harm: RegressionTest | None = None

    def run(self) -> None:
        self.ending = self._search()

    def _search(self) -> Ending:
        (survey,) = self.lab.explore([self.original], [each.key for each in self.examples])
        measured = [each for each in self.examples if survey[each.key]]
        failing = {each.request for each in measured if falls_short(survey[each.key])}
        if len(failing) < 2 or not are_enough(measured):
            if len(measured) < len(self.examples):
                return "runs lost"
            if not are_enough(measured):
                return "too few cases"
            return "too few failures" if failing else "nothing fails"

        self.halves = split(self.examples, survey)
        training, held_out = self.halves
        self.lab.tell(f"Learning from {plural(len(training), 'case')}; {len(held_out)} held out.")
        before = {case: survey[case] for case in training}
        best, after, were_measured = self._climb(training, before)
        if best == self.original:
            if not were_measured:
                return "runs lost"
            has_usable = any(not each.refusal for each in self.proposals)
            return "no better proposal" if has_usable else "no usable proposal"

        self.winner = best
        self.lab.tell("Confirming the best proposal on fresh runs of the held-out cases.")
        self.gain = confirm_gain(self.lab, best, held_out)
        if self.gain.unmeasured:
            return "runs lost"
        if not self.gain.is_confirmed:
            return "not confirmed"
        return self._guard(best, {**before, **self.gain.before}, {**after, **self.gain.after})

    def _climb(self, training: Sequence[str], scores: Scores) -> tuple[str, Scores, bool]:
        """The best wording on the training cases, its scores, and whether any had a fair try."""
        best = self.original
        tried = {best}
        were_measured = False
        for number in range(1, self.rounds + 1):
            if not any(map(falls_short, scores.values())):
                break
            self.lab.tell(f"Round {number}: trying {plural(self.proposals_a_round, 'proposal')}.")
            proposals = self.lab.propose(best, training, self.proposals, self.proposals_a_round)
            self.proposals += proposals
            were_measured |= any(each.refusal and not each.is_lost for each in proposals)
            usable = dict.fromkeys(each.wording for each in proposals if not each.refusal)
            wordings = [wording for wording in usable if wording not in tried]
            tried.update(wordings)
            for wording, own in zip(wordings, self.lab.explore(wordings, training), strict=True):
                were_measured |= any(own.values())
                if not meets(0, lead_of(own, scores)):
                    best = wording
                    scores = own
        return best, scores, were_measured

    def _guard(self, wording: str, before: Scores, after: Scores) -> Ending:
        """A gain on the whole may hide a loss on a few, so the skill's own cases are looked at."""
        self.lab.tell("Checking that no case gets worse.")
        (screened,) = self.lab.explore([wording], self.rest)
        suspects = [case for case in after if is_suspect(after[case], before[case])]
        suspects += [case for case in self.rest if is_suspect(screened[case])]
        self.harm = look_for_harm(self.lab, wording, suspects)
        if self.harm.has_regressed:
            return "regressed"
        if self.harm.unmeasured:
            return "runs lost"
        return "may regress" if self.harm.finding == "undecided" else "confirmed"
