"""What runs cost in earlier results, and what they would cost on other models."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ..errors import FileError
from ..llm.prices import price
from ..results.contrast import WITH_WITHOUT
from ..results.document import CaseResult, Document, RunResult, Tokens, read_document
from ..results.folders import oldest_first
from ..results.identity import identity_of
from ..results.scoring import mean
from ..results.sections import sections

MOST_RESULTS = 10
_ORDINARY_REQUEST = 50_000  # tokens

# A judge's tokens are not recorded, so another judge is priced on a vote of the usual shape.
_USUAL_VOTE = Tokens(input=1000, output=150)


class RunKind(NamedTuple):
    """Runs that are expected to cost alike on one model."""

    plugin: str
    case: str
    has_plugin: bool


class Sample(NamedTuple):
    """One earlier run."""

    run: RunResult
    case: CaseResult

    @property
    def agent_usd(self) -> float | None:
        """When it was made."""
        run = self.run
        if run.agent_cost_usd is not None or run.reused or run.cost_usd is None:
            return run.agent_cost_usd
        return run.cost_usd - (run.judge_cost_usd or 0)

    @property
    def judges_usd(self) -> float:
        """With the votes that were reused."""
        run = self.run
        making = (run.agent_cost_usd or 0) + (run.user_cost_usd or 0)
        saved = (run.reused.saved_usd or 0) - making if run.reused else 0
        return (run.judge_cost_usd or 0) + max(saved, 0)

    @property
    def helpers_usd(self) -> float:
        """Agent mocks and the simulated user."""
        mocks = float(((self.run.mocks or {}).get("calls") or {}).get("costUsd") or 0)
        return mocks + (self.run.user_cost_usd or 0)


class EarlierCosts:
    """The runs in the newest results, newest first for each kind."""

    def __init__(self, documents: Iterable[Path]) -> None:
        self._batches: dict[RunKind, list[list[Sample]]] = defaultdict(list)
        read = 0
        for path in reversed(oldest_first(documents)[-5 * MOST_RESULTS :]):
            with contextlib.suppress(FileError):
                document = read_document(path)
                if not document.replay:
                    self._add(document)
                    read += 1
            if read == MOST_RESULTS:
                break

    def samples(self, kind: RunKind, model: str) -> list[Sample]:
        """Runs on this model if there are any, and in this arm if it ever ran."""
        other_arm = kind._replace(has_plugin=not kind.has_plugin)
        batches = self._batches.get(kind) or self._batches.get(other_arm) or [[]]
        return next((each for each in batches if each and each[0].run.model == model), batches[0])

    def _add(self, document: Document) -> None:
        for section in sections(document):
            for case in section.document.cases:
                plugin = identity_of(document, case).plugin
                for arm in WITH_WITHOUT:
                    has_plugin = arm == WITH_WITHOUT.candidate or bool(document.suite.against)
                    batch = [Sample(run, case) for run in case.runs_in(arm) if run.is_sample]
                    if batch:
                        self._batches[RunKind(plugin, case.name, has_plugin)].append(batch)


def agent_price(samples: Sequence[Sample], model: str) -> float | None:
    """Of one such run on this model, without its judges. None if it cannot be told."""
    return mean(_repriced(sample, model) for sample in samples)


def judges_price(samples: Sequence[Sample], judges: Iterable[str]) -> float:
    """Of judging one such run with these models."""
    now = mean(_price_of(_USUAL_VOTE, judge) for judge in judges)
    if not (samples and now):
        return 0
    earlier_judges = (samples[0].case.judge_model or "").split(", ")
    before = mean(_price_of(_USUAL_VOTE, judge) for judge in earlier_judges if judge) or now
    return fmean(sample.judges_usd for sample in samples) * now / before


def _repriced(sample: Sample, model: str) -> float | None:
    run = sample.run
    paid = sample.agent_usd
    if paid is not None and (run.model == model or not (run.model and run.tokens)):
        return paid + sample.helpers_usd
    if not run.tokens:
        return None
    now = _price_of(run.tokens, model)
    before = _price_of(run.tokens, run.model or "")
    if now is None:
        return None
    # By ratio where possible, which keeps what the totals hide, such as long-context rates.
    return (paid * now / before if paid and before else now) + sample.helpers_usd


def _price_of(tokens: Tokens, model: str) -> float | None:
    """At the model's ordinary rates, which a run's totals taken as one request would exceed."""
    scale = max(1, tokens.total / _ORDINARY_REQUEST)
    usage = {
        "input_tokens": round(tokens.input / scale),
        "output_tokens": round(tokens.output / scale),
        "cache_read_input_tokens": round(tokens.cache_read / scale),
        "cache_creation_input_tokens": round(tokens.cache_write / scale),
    }
    cost = price(model, usage)
    return None if cost is None else cost * scale
