"""How often a judge disagreed with itself."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .document import CaseResult, SplitVotes


def is_split(votes: Sequence[bool] | None) -> bool:
    """Whether one grading had votes both ways."""
    return len(set(votes or ())) > 1


def split_votes(cases: Iterable[CaseResult]) -> list[SplitVotes]:
    """For each grader that votes, over all its runs in all arms. The highest share comes first."""
    gradings: dict[tuple[str, str, str], list[bool]] = defaultdict(list)
    for case in cases:
        results = (grader for run in case.all_runs for grader in run.graders)
        for result in results:
            if len(result.judge_votes or ()) > 1:
                key = (case.dir, case.dataset or case.name, result.name)
                gradings[key].append(is_split(result.judge_votes))
    counted = [
        SplitVotes(
            case=case,
            dir=folder,
            grader=grader,
            gradings=len(splits),
            split=sum(splits),
            share=sum(splits) / len(splits),
        )
        for (folder, case, grader), splits in gradings.items()
    ]
    return sorted(counted, key=lambda each: (-each.share, -each.split))
