"""How every report writes numbers, times and fixed phrases."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ..results.contrast import WITH_WITHOUT
from ..results.document import Document, GateResult, RunResult
from ..results.scoring import TOLERANCE
from ..text import one_line, plural, printable

ABSENT = "-"

_PARTIAL_REASONS: dict[str, str] = {
    "cost_ceiling": (
        "The cost ceiling was reached before all runs were made and judged; "
        "raise --eval-max-cost-usd, and add --eval-reuse to keep what finished."
    ),
    "auth_failed": "The API refused the account, so the suite stopped; the run's error says why.",
    "interrupted": "The suite was stopped early; add --eval-reuse to go on from where it ended.",
    "missing_shard": "A shard is missing, so its cases are absent; run it and merge again.",
}

_TONES = {"helps": "good", "passed": "good", "hurts": "bad", "failed": "bad", "inconclusive": ""}
_LOSSES = {"api": "an API error", "setup": "a setup error", "grader": "a grader with no verdict"}


def money(usd: float | None) -> str:
    """A cost, with enough digits that a small one does not read as nothing."""
    if usd is None:
        return "unknown"
    if 0 < usd < 0.01:
        return f"${max(usd, 0.0001):.4f}"
    return f"${usd:,.2f}"


def score(value: float | None) -> str:
    """A score, with two decimals."""
    if value is None:
        return ABSENT
    # A score just short of 1 fails the default threshold, so it must not read as 1.00.
    return f"{min(value, 0.99) if value < 1 - TOLERANCE else value:.2f}"


def delta(value: float | None) -> str:
    """A difference of scores, with its sign."""
    if value is None:
        return ABSENT
    if abs(value) <= TOLERANCE:
        return "0.00"
    return f"{value:+.2f}" if abs(value) >= 0.005 else f"{value:+.3f}"


def tone(state: str) -> str:
    """The colour of a status or a verdict: good, bad, warn or none."""
    return _TONES.get(state, "warn")


def direction(value: float | None) -> str:
    """The colour of a delta."""
    if value is None or abs(value) <= TOLERANCE:
        return ""
    return "good" if value > 0 else "bad"


def p_value(p: float) -> str:
    """With a further digit where it is near the level that decides."""
    if p < 0.001:
        return "p below 0.001"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def percent(share: float) -> str:
    """Only none reads as 0%, and only all as 100%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two."""
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * length:
            return plural(round(seconds / length), unit)
    return plural(round(seconds), "second")


def _moment(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(stamp).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def when(stamp: str) -> str:
    """A timestamp, to the minute."""
    moment = _moment(stamp)
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else line(stamp, 40)


def age(made_at: str, document: Document) -> str:
    """Counted from the start of the suite, so that a report reads the same whenever it is made."""
    made = _moment(made_at)
    started = _moment(document.started_at)
    if not made or not started:
        return "of unknown age"
    return f"{duration(max(0, (started - made).total_seconds()))} old"


def line(text: str, limit: int = 200) -> str:
    """Text from a suite, a plugin or a model, made fit for one line of a report."""
    return printable(one_line(text, limit))


def listing(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(line(name, 120) for name in names[:limit]) + more


def arm_labels(document: Document) -> dict[str, str]:
    """What each arm of a section is called in a report, and so its added runs."""
    labels = {arm: arm for arm in WITH_WITHOUT}
    labels |= {arm: line(arm, 60) for case in document.cases for arm in case.arms}
    if document.suite.against:
        labels[WITH_WITHOUT.candidate] = "current"
        labels[WITH_WITHOUT.baseline] = line(document.suite.against, 60)
    for arm in WITH_WITHOUT:
        labels |= {f"{arm} {kind}": f"{labels[arm]}, {kind}" for kind in ("further", "confirming")}
    return labels


def why_partial(document: Document) -> str:
    """Why a partial result is partial, and what to do."""
    if document.partial_reason == "interrupted" and document.outcome == "failed":
        return "pytest stopped at a failure, as -x or --maxfail asked, so later runs are missing."
    return _PARTIAL_REASONS[document.partial_reason or "interrupted"]


def loss(run: RunResult) -> str:
    """What a run was lost to."""
    return _LOSSES.get(run.lost or "", "an error")


def run_state(run: RunResult) -> str:
    """A run's score, or why it has none."""
    if run.is_lost:
        return "lost"
    return score(run.score) if run.is_sample else "not judged"


def ending(run: RunResult) -> str:
    """What cut a run short, if anything did."""
    abort = run.aborted
    if abort:
        return f"The mock {abort.server}/{abort.tool} stopped the run: {abort.reason}"
    return run.error or ""


def run_facts(run: RunResult, document: Document) -> str:
    """A run's turns, tokens, time and cost, on one line."""
    facts = [plural(run.turns, "turn")]
    if run.tokens:
        facts.append(plural(run.tokens.total, "token"))
    facts.append(duration(run.duration_seconds if run.seconds is None else run.seconds))
    facts.append("cost unknown" if run.cost_usd is None else money(run.cost_usd))
    if run.user_cost_usd and not run.reused:
        facts[-1] += f" ({money(run.user_cost_usd)} for the simulated user)"
    if run.fired:
        facts.append("plugin fired")
    if run.reused:
        facts.append(f"reused, {age(run.reused.made_at, document)}, {saving(run.reused.saved_usd)}")
    return " · ".join(facts)


def saving(usd: float | None) -> str:
    """What reuse saved."""
    return f"saving {'an unknown amount' if usd is None else money(usd)}"


def perfect_count(runs: Sequence[RunResult]) -> str:
    """Such as `4 of 5 runs perfect`."""
    measured = [run for run in runs if run.is_sample]
    return f"{sum(run.passed for run in measured)} of {plural(len(measured), 'run')} perfect"


def gate_title(gate: GateResult) -> str:
    """Such as `Gate no-regression for my-plugin`."""
    subject = " on ".join(filter(None, (gate.plugin, gate.model)))
    return f"Gate {gate.name} for {line(subject, 120)}" if subject else f"Gate {gate.name}"
