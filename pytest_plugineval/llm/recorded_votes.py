"""Finds a judge's vote in a recording, or says why there is none."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from ..errors import SetupError
from .answers import is_finished
from .question import VoteLabel, is_version_1_label, parse_label
from .replay import Playback, Reply

RECORD_AGAIN = "record again with --eval-record"


class NotJudged(Exception):
    """A replay holds no vote on this rubric and evidence. The message is a warning."""


class EvidenceChanged(SetupError):
    """The replayed run gave a judge something other than what it voted on."""


@dataclass(frozen=True)
class RecordedVotes:
    """The votes that one replayed run may use: its own first, and then any run's."""

    playback: Playback
    warn: Callable[[str], None]

    def find(
        self, label: VoteLabel, old_labels: Container[str], has_verdict: Callable[[str], bool]
    ) -> str:
        """The vote's text. Raises EvidenceChanged or NotJudged."""
        playback = self.playback
        reworded = []
        for reply in playback.all_replies:
            recorded = parse_label(reply.speaker)
            if recorded and recorded.number != label.number:
                continue
            is_same = _is_same(recorded, label) if recorded else reply.speaker in old_labels
            if is_same and self._is_usable(reply, has_verdict):
                return playback.text_of(reply)
            if recorded and _may_be_reworded(recorded, label):
                reworded.append(reply)
        for reply in reworded:
            if self._is_usable(reply, has_verdict):
                self.warn(
                    f"another release recorded {playback.path}, and a judged trace has the same "
                    f"calls in other words; its votes were used, but {RECORD_AGAIN} to be sure"
                )
                return playback.text_of(reply)
        raise self._lack(label)

    def _is_usable(self, reply: Reply, has_verdict: Callable[[str], bool]) -> bool:
        return is_finished(reply.stop_reason) and has_verdict(self.playback.text_of(reply))

    def _lack(self, label: VoteLabel) -> Exception:
        path = self.playback.path
        speakers = [reply.speaker for reply in self.playback.own_replies]
        labels = filter(None, map(parse_label, speakers))
        on_rubric = [each for each in labels if each.rubric == label.rubric]
        if any(_is_same(each, label) or _may_be_reworded(each, label) for each in on_rubric):
            return NotJudged(f"a vote in {path} gives no verdict; {RECORD_AGAIN}")
        if on_rubric:
            return EvidenceChanged(
                f"its evidence is not what the judge voted on in {path}, so a hook, tool, mock or "
                f"file now gives something else; mend that or, if it is meant, {RECORD_AGAIN}"
            )
        if any(map(is_version_1_label, speakers)):
            return NotJudged(
                f"{path} has votes of version 1 that no longer match or give no verdict, and "
                f"cannot tell whether the evidence has changed; {RECORD_AGAIN}"
            )
        if self.playback.is_recording:
            return NotJudged(f"{path} has no vote on a rubric as it now stands; {RECORD_AGAIN}")
        return NotJudged()


def _is_same(recorded: VoteLabel, label: VoteLabel) -> bool:
    return _has_same_facts(recorded, label) and recorded.engine_text == label.engine_text


def _may_be_reworded(recorded: VoteLabel, label: VoteLabel) -> bool:
    return _has_same_facts(recorded, label) and recorded.release != label.release


def _has_same_facts(recorded: VoteLabel, label: VoteLabel) -> bool:
    return recorded.rubric == label.rubric and recorded.evidence == label.evidence
