"""What a study's runs are likely to cost."""

from collections.abc import Mapping
from typing import NamedTuple

from ..check.earlier_costs import EarlierCosts, RunKind, agent_price, judges_price
from ..llm.models import resolve
from ..llm.prices import price
from ..results.folders import documents_in
from ..suite.planned import PlannedCase
from ..suite.suite import Suite

# For a case that has never run: a few turns, or the single short reply of a probe.
_GUESSED_RUN = {"input_tokens": 15_000, "output_tokens": 1_500}
_GUESSED_PROBE = {"input_tokens": 4_000, "output_tokens": 100}


class Estimate(NamedTuple):
    """The price of some runs, with their judges."""

    usd: float | None
    """None if a model has no known price."""
    is_guess: bool
    """Some of the cases have no earlier result."""


def estimate(suite: Suite, runs: Mapping[PlannedCase, float]) -> Estimate:
    """Of so many runs of each case, with its plugin."""
    earlier = EarlierCosts(documents_in([suite.results] if suite.results.is_dir() else []))
    total = 0.0
    is_guess = False
    for planned, count in runs.items():
        arm = planned.candidate
        model = resolve(arm.model, suite.settings.environ)
        plugin = " + ".join(each.name for each in arm.under_test)
        samples = earlier.samples(RunKind(plugin, planned.case.name, has_plugin=True), model)
        usd = agent_price(samples, model)
        if usd is None:
            is_guess = True
            usd = price(model, _GUESSED_PROBE if planned.case.is_probe else _GUESSED_RUN)
        if usd is None:
            return Estimate(None, is_guess)
        judges = planned.case.grading.judge_models(suite.settings)
        total += count * (usd + judges_price(samples, judges))
    return Estimate(total, is_guess)
