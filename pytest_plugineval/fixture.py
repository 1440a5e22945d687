"""The types of the `eval_agent` fixture, for a test's type hints."""

from .pytest_layer.agent import EvalAgent
from .pytest_layer.function_runs import EvalRun, EvalRuns, Judgement

__all__ = ["EvalAgent", "EvalRun", "EvalRuns", "Judgement"]
