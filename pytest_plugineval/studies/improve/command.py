"""One invocation of `plugineval improve`, from its stated cost to its patch."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ...errors import UsageError
from ...files import write_text
from ...llm.models import agent_model
from ...llm.prices import price
from ...runner.budget import check_prices
from ...suite.planned import PlannedCase
from ..study import Study
from ..variants import score_of
from . import report
from .confirm import usual_pairs
from .result import ImproveResult
from .search import Search
from .skill_file import SkillText
from .split import are_enough
from .subject import MORE_CASES, Subject, subjects_in
from .suite_lab import Runs, SuiteLab, usual_runs
from .wordings import Body, Description, Wording

_USUAL_PROPOSAL = {"input_tokens": 6_000, "output_tokens": 1_000}


@dataclass(frozen=True)
class Request:
    """What the user asked for, beside the settings."""

    skill: str | None
    body: bool
    rounds: int
    proposals: int
    proposer_model: str | None


def improve(study: Study, request: Request) -> int:
    """Returns the exit code. Raises UsageError or FileError if the search cannot begin."""
    subjects = _subjects(study, request)
    files = {each.skill.path: SkillText.read(each.skill.path) for each in subjects}
    prompts = [message for planned in study.cases for message in planned.case.task.messages]

    def wording_of(subject: Subject) -> Wording:
        kind = Body if request.body else Description
        return kind(subject, files[subject.skill.path], prompts)

    if len(subjects) == 1:
        wording_of(subjects[0])  # a file that cannot be edited costs nothing
    proposer = subjects[0].own[0].candidate.model
    if request.proposer_model:
        proposer = agent_model(request.proposer_model, study.settings.environ)
    check_prices([proposer], study.settings)
    _announce(study, subjects, request, proposer)

    result = ImproveResult(part="body" if request.body else "description")
    search = None
    with study.until_stopped():
        cases = list(dict.fromkeys(planned for each in subjects for planned in each.own))
        runs = usual_runs(study, [(planned, planned.candidate) for planned in cases])
        survey = dict(zip(cases, runs, strict=True))
        subject = _neediest(study, subjects, survey, request)
        wording = wording_of(subject)
        search = Search(
            SuiteLab(study, wording, survey, proposer),
            wording.original,
            subject.examples,
            [planned.key for planned in subject.rest],
            request.rounds,
            request.proposals,
        )
        search.run()

    study.file(".patch").unlink(missing_ok=True)  # an earlier one would pass for this result's
    if search:
        report.describe(result, search, wording)
        if result.regression:
            result.regression.is_selection = _is_selection(study)
        if result.result == "patch" and search.winner:
            _write_patch(study, result, wording, search.winner)
    result.reason = report.REASONS[result.ending]
    _conclude(study, result)
    return study.finish(
        result,
        has_failed=result.result == "undecided",
        headline=report.headline(result),
        findings=list(report.findings(result)),
    )


def _subjects(study: Study, request: Request) -> list[Subject]:
    if not study.suite.cases:
        raise UsageError(f"{study.suite.why_empty}. To hold cases out, {MORE_CASES}")
    try:
        return subjects_in(study.cases, request.skill, body=request.body)
    except UsageError as error:
        raise UsageError("\n".join(filter(None, [str(error), study.suite.passed_over]))) from None


def _announce(study: Study, subjects: Sequence[Subject], request: Request, proposer: str) -> None:
    """For a search that goes through every round, and ends in a patch."""
    runs: Counter[PlannedCase] = Counter()
    for subject in subjects:
        for planned in subject.own:
            runs[planned] = planned.runs
    largest = max(subjects, key=lambda subject: len(subject.own))
    proposals = request.rounds * request.proposals
    pairs = usual_pairs(len(largest.own) // 2)
    for planned in largest.own:  # it is as likely to be held out as not
        runs[planned] += (proposals * planned.runs + 2 * pairs) // 2
    for planned in largest.rest:
        runs[planned] += planned.runs
    study.announce(runs, extra_usd=proposals * (price(proposer, _USUAL_PROPOSAL) or 0))


def _neediest(study: Study, subjects: Sequence[Subject], survey: Runs, request: Request) -> Subject:
    """The skill whose cases miss the most."""
    if request.body:
        subjects = [subject.without(_unloading(subject, survey)) for subject in subjects]

    def need(subject: Subject) -> tuple[bool, float]:
        shortfall = 0.0
        for planned in subject.own:
            scores = [score for score in map(score_of, survey[planned]) if score is not None]
            shortfall += 1 - fmean(scores or [1])
        return are_enough(subject.examples), shortfall

    subject = max(subjects, key=need)
    why = ", whose cases miss the most (--skill names another)" if len(subjects) > 1 else ""
    study.say(f"Improving {subject.skill.id}{why}.")
    return subject


def _unloading(subject: Subject, survey: Runs) -> list[PlannedCase]:
    """The cases that ran without the skill's text, which no edit to it can mend."""
    return [
        planned
        for planned in subject.own
        if any(score_of(outcome) is not None for outcome in survey[planned])
        and not any(subject.was_loaded(planned, outcome) for outcome in survey[planned])
    ]


def _is_selection(study: Study) -> bool:
    is_aimed = any(target.only for target in study.suite.targets)
    return bool(study.settings.case or study.settings.tag or is_aimed)


def _write_patch(study: Study, result: ImproveResult, wording: Wording, winner: str) -> None:
    folder = wording.file.patch_folder(wording.subject.plugin.root)
    result.patch = wording.file.patch_to(wording.applied(winner), folder)
    result.patch_file = str(study.file(".patch"))
    result.apply_with = shlex.join(["git", "-C", str(folder), "apply", result.patch_file])
    write_text(study.file(".patch"), result.patch)


def _conclude(study: Study, result: ImproveResult) -> None:
    study.say()
    subject = f" for the {result.part} of {result.skill}" if result.skill else ""
    study.say(f"Result: {result.result}{subject}. {result.reason}")
    for label, text in report.findings(result):
        study.say(f"  {label}: {text}")
    refusals = dict.fromkeys(each.refusal for each in result.proposals if each.refusal)
    for refusal in refusals:
        study.say(f"  Refused a proposal: {refusal}.")
    if result.patch:
        study.say("\n" + result.patch.replace("\r\n", "\n"))
        study.say(f"Read it, and then apply it with: {result.apply_with}")
