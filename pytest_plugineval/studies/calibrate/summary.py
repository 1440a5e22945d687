"""A calibration in words, for the terminal and the page."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from ...reports.overview import Note
from ...reports.rows import TableRow
from ...reports.terminal import Line, note_lines, render_blocks, table_lines
from ...reports.wording import ABSENT, line, money, percent
from ...text import plural
from .result import Agreement, Calibration, GraderCalibration, JudgeCalibration, JudgedAnswer

HEADINGS = ["agreement", "95% interval", "false passes", "false fails", "per 100"]

_MOST_LISTED = 10


def figures(judge: Agreement) -> list[str]:
    """Under HEADINGS. The last is the cost of judging a hundred answers."""
    usd = judge.cost_per_answer_usd
    cost = ABSENT if usd is None else money(100 * usd)
    if judge.agreement is None or not judge.interval:
        return [ABSENT, ABSENT, ABSENT, ABSENT, cost]
    return [
        f"{judge.agreed}/{judge.judged} {percent(judge.agreement)}",
        f"{percent(judge.interval.low)} to {percent(judge.interval.high)}",
        str(judge.false_passes),
        str(judge.false_fails),
        cost,
    ]


def mistake(answer: JudgedAnswer) -> str:
    """The name of a wrong verdict."""
    return "Control passed" if answer.control else f"False {answer.verdict}"


def where(grader: GraderCalibration, answer: JudgedAnswer) -> str:
    """A control's name, or a label's file and line."""
    return answer.control or f"{grader.labels_file}:{answer.line}"


def flips(judge: JudgeCalibration) -> str:
    """For a judge that also saw the rubric's previous version."""
    flipped = [answer for answer in judge.answers if answer.has_flipped]
    wrong = sum(answer.is_wrong for answer in flipped)
    text = f"{len(flipped)} of {plural(judge.compared, 'verdict')} flipped"
    return (
        f"{text}: {len(flipped) - wrong} now right, {wrong} now wrong." if flipped else f"{text}."
    )


def comparison(result: Calibration) -> str | None:
    """Keeps a lead of a few answers from being read as a better judge."""
    if len(result.models) < 2:
        return None
    best, second = (judge.interval for judge in result.models[:2])
    if best and second and best.low <= second.high:
        return "The best two intervals overlap, so the order may be chance; more labels would tell."
    return None


def summary(result: Calibration, *, width: int, color: bool) -> str:
    """Each grader with its judges' mistakes, then the judges overall, then the outcome."""
    blocks: list[Iterable[Line]] = []
    for grader in result.graders:
        title = Text(line(f"{grader.grader} in {grader.case}"), "bold underline")
        labelled = [judge for judge in grader.judges if judge.labels]
        notes = [note for judge in grader.judges for note in _notes(grader, judge)]
        blocks.append([(0, title, 0), *_table(labelled, width), *note_lines(notes)])
    if len(result.graders) > 1 and any(judge.labels for judge in result.models):
        blocks.append(
            [(0, Text("All graders", "bold underline"), 0), *_table(result.models, width)]
        )
    blocks.append(note_lines(_conclusions(result)))
    return render_blocks(blocks, width, color)


def _table(judges: Iterable[Agreement], width: int) -> Iterator[Line]:
    rows = [TableRow("", "", line(judge.model), figures(judge), "") for judge in judges]
    return table_lines(["", "judge", *HEADINGS], rows, "", width)


def _notes(grader: GraderCalibration, judge: JudgeCalibration) -> Iterator[Note]:
    by = f" ({line(judge.model)})" if len(grader.judges) > 1 else ""
    if judge.controls:
        failed = judge.controls - judge.controls_passed
        tone = "bad" if judge.controls_passed else "good"
        yield Note(f"Controls{by}", f"{failed} of {judge.controls} failed; all must.", tone)
    wrong = [answer for answer in judge.answers if answer.is_wrong]
    for answer in wrong[:_MOST_LISTED]:
        quote = "" if answer.control else f' "{line(answer.evidence, 60)}"'
        text = f"{line(where(grader, answer))}{quote}; {line(answer.explanation or '', 500)}"
        yield Note(f"{mistake(answer)}{by}", text, "bad")
    if len(wrong) > _MOST_LISTED:
        yield Note("More", f"The page has {len(wrong) - _MOST_LISTED} more.")
    if judge.compared:
        yield Note(f"Since the rubric was edited{by}", flips(judge))
    for answer in [each for each in judge.answers if each.has_flipped][:_MOST_LISTED]:
        text = f"{line(where(grader, answer))} went from {answer.before_edit} to {answer.verdict}."
        if answer.is_wrong:
            yield Note("Now wrong", text, "bad")
        else:
            yield Note("Now right", text, "good")


def _conclusions(result: Calibration) -> Iterator[Note]:
    caveat = comparison(result)
    if caveat:
        yield Note("Judges", caveat)
    unlabelled = sum(not grader.judges[0].labels for grader in result.graders)
    if unlabelled:
        text = (
            f"{plural(unlabelled, 'grader')} had only the controls, which do not measure agreement."
        )
        yield Note("No labels", f"{text} `plugineval label` makes labels.", "warn")
    for failure in result.failures:
        yield Note("Failed", f"{line(failure, 500)}.", "bad")
    if result.passed and result.min_agreement is not None:
        text = f"Every grader with labels reaches {percent(result.min_agreement)} agreement."
        yield Note("Passed", text, "good")
