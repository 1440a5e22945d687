"""Holds judges to the labels, and works out how they did."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...errors import UsageError
from ...llm.models import judge_model
from ...reports.wording import percent
from ...results.scoring import meets, total_cost
from ...results.split_votes import is_split
from ...results.statistics import wilson
from ...text import cut_middle, plural
from ..study import Study
from .controls import controls_of
from .history import History
from .judging import Judging, Trial
from .labels import Labels
from .result import (
    Agreement,
    Calibration,
    GraderCalibration,
    JudgeCalibration,
    JudgedAnswer,
    PassOrFail,
)
from .rubrics import Rubric, chosen, rubrics_of


@dataclass(frozen=True)
class Options:
    """What the user asks of `calibrate`, besides the settings."""

    graders: Sequence[str] = ()
    models: Sequence[str] = ()
    """With none, each grader has the judge that a pass would give it."""
    min_agreement: float | None = None
    always_controls: bool = False


def labelled_rubrics(study: Study, patterns: Sequence[str]) -> tuple[list[Rubric], Labels]:
    """The chosen rubrics, and the labels of the selected cases."""
    rubrics = rubrics_of(study.cases)
    selected = chosen(rubrics, patterns)
    settings = study.settings
    is_filtered = settings.case or settings.tag or settings.exclude
    labels = Labels(rubrics, is_whole_suite=not is_filtered)
    study.warnings += labels.warnings
    return selected, labels


def calibrate(study: Study, options: Options) -> Calibration:
    """Asks the judges, and runs no agent."""
    rubrics, labels = labelled_rubrics(study, options.graders)
    if options.min_agreement is not None and not any(map(labels.of, rubrics)):
        raise UsageError("--min-agreement needs labels; make some with `plugineval label`")
    trials = {rubric: _trials(study, rubric, labels, options) for rubric in rubrics}
    all_trials = [trial for own in trials.values() for trial in own]
    judging = Judging(study, all_trials)
    calls, usd = judging.workload
    study.announce_cost(f"About {plural(calls, 'judge call')} and no agent run", usd)
    with study.until_stopped():
        judging.run()

    result = Calibration(min_agreement=options.min_agreement)
    for rubric in rubrics:
        result.graders.append(_grader(study, rubric, trials[rubric], options.min_agreement))
    models = [_agreement(model, own) for model, own in _by_model(all_trials).items()]
    result.models = sorted(models, key=_rank)
    result.failures = list(_failures(result))
    result.passed = not (result.failures or study.stopped_by)
    result.warnings = list(_warnings(rubrics, labels, all_trials))
    return result


def _trials(study: Study, rubric: Rubric, labels: Labels, options: Options) -> list[Trial]:
    wanted = labels.of(rubric)
    if options.always_controls or not wanted:
        wanted += [each for each in controls_of(rubric) if not labels.has(each.specimen)]
    usual = rubric.cases[0].grading.judge_names(study.settings)[rubric.grader.name]
    names: Sequence[str | None] = options.models or [usual]
    models = dict.fromkeys(judge_model(name, study.settings.environ) for name in names)
    # Models take turns, so that a ceiling leaves them with the same answers.
    return [Trial(label, model) for label in wanted for model in models]


def _by_model(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.model].append(replace(trial))  # after an interrupt, votes may still come in
    return grouped


def _grader(
    study: Study, rubric: Rubric, trials: Sequence[Trial], minimum: float | None
) -> GraderCalibration:
    judges = []
    for model, own in _by_model(trials).items():
        history = History(study.output.store_folder, rubric, model)
        answers = [_answer(trial, history) for trial in own]
        history.save({t.label.specimen.id: t.result.passed for t in own if t.result})
        judge = JudgeCalibration(
            **dict(_agreement(model, own)),
            answers=answers,
            compared=sum(bool(each.verdict and each.before_edit) for each in answers),
            flipped=sum(each.has_flipped for each in answers),
        )
        if minimum is not None and judge.agreement is not None:
            judge.is_below_minimum = not meets(judge.agreement, minimum)
        judges.append(judge)
    return GraderCalibration(
        case=rubric.owner,
        grader=rubric.grader.name,
        type=rubric.grader.type,
        rubric=rubric.text,
        labels_file=os.path.relpath(rubric.labels_file, study.suite.root),
        judges=judges,
    )


def _answer(trial: Trial, history: History) -> JudgedAnswer:
    label = trial.label
    specimen = label.specimen
    before = history.before_edit(label)
    evidence = specimen.answer.evidence or ", ".join(specimen.answer.files)
    answer = JudgedAnswer(
        id=specimen.answer.id,
        case=specimen.case.name,
        label=_word(label.should_pass),
        line=label.place.line if label.place else None,
        control=label.control,
        note=label.note,
        evidence=cut_middle(evidence, 3000, 1000),
        before_edit=None if before is None else _word(before),
        error=trial.error,
    )
    if trial.result:
        answer.verdict = _word(trial.result.passed)
        answer.score = trial.result.score
        answer.votes = trial.result.judge_votes
        answer.reasons = trial.result.judge_reasons or []
        answer.explanation = trial.result.explanation
    return answer


def _agreement(model: str, trials: Sequence[Trial]) -> Agreement:
    labelled = [trial for trial in trials if not trial.label.control]
    judged = [(trial.label.should_pass, trial.result) for trial in labelled if trial.result]
    controls = [trial.result for trial in trials if trial.label.control and trial.result]
    agreed = sum(result.passed == should_pass for should_pass, result in judged)
    costs = [trial.cost_usd for trial in labelled or trials if trial.result]
    usd = total_cost(costs)
    return Agreement(
        model=model,
        labels=len(labelled),
        judged=len(judged),
        agreed=agreed,
        agreement=agreed / len(judged) if judged else None,
        interval=wilson(agreed / len(judged), len(judged)) if judged else None,
        false_passes=sum(result.passed and not should_pass for should_pass, result in judged),
        false_fails=sum(should_pass and not result.passed for should_pass, result in judged),
        split=sum(is_split(result.judge_votes) for _, result in judged),
        cost_per_answer_usd=usd / len(costs) if costs and usd is not None else None,
        controls=len(controls),
        controls_passed=sum(result.passed for result in controls),
    )


def _rank(judge: Agreement) -> tuple[float, int, float]:
    usd = judge.cost_per_answer_usd
    return -(judge.agreement or 0), judge.controls_passed, float("inf") if usd is None else usd


def _failures(result: Calibration) -> Iterator[str]:
    for grader in result.graders:
        for judge in grader.judges:
            who = f"{grader.grader} in {grader.case}, judged by {judge.model}"
            if judge.is_below_minimum:
                minimum = percent(result.min_agreement or 0)
                yield f"{who}: {judge.agreed} of {judge.judged} agree, which is below {minimum}"
            if judge.controls_passed:
                yield f"{who}: {plural(judge.controls_passed, 'control')} passed"
            lost = sum(bool(answer.error) for answer in judge.answers)
            if lost:
                yield f"{who}: {plural(lost, 'answer')} got no verdict"


def _warnings(rubrics: Sequence[Rubric], labels: Labels, trials: Sequence[Trial]) -> Iterator[str]:
    for rubric in rubrics:
        kinds = {label.should_pass for label in labels.of(rubric)}
        if len(kinds) == 1:
            word = _word(kinds.pop())
            yield (
                f"every label of {rubric.title} is {word}, so a judge that always said {word} "
                "would agree; add some of the other kind"
            )
    for error in dict.fromkeys(trial.error for trial in trials if trial.error):
        yield f"an answer got no verdict, and is in no figure: {error}"


def _word(passes: bool) -> PassOrFail:
    return "pass" if passes else "fail"
