"""What lets `merge` tell that shards belong together."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..graders.built_in import options_of
from ..llm.models import resolve
from ..results.document import DOCUMENT_NAME
from ..results.merge import SUPERSEDED_NAME
from ..settings import Settings
from ..store.contents import outline, survey
from ..suite.planned import PlannedCase
from ..suite.suite import Suite
from ..text import compact

# The options that change what a run does or how it is graded, and that the document does not show.
_OPTIONS = (
    "ablation",
    "allow_real_servers",
    "allow_tools",
    "confirm",
    "disallow_tools",
    "mocks",
    "no_scaffold",
    "only_listed_tools",
    "sandbox",
    "scaffold",
    "unconfined_hooks",
)
# Each stays the same when one job is run again.
_CI_RUN_VARIABLES = ("GITHUB_RUN_ID", "CI_PIPELINE_ID", "BUILDKITE_BUILD_ID")


def set_aside_earlier_result(output_dir: Path | str | None) -> None:
    """Call it as a shard starts: should it fail, `merge` must not take the result before it."""
    if output_dir:
        folder = Path(output_dir).expanduser()
        with contextlib.suppress(OSError):
            (folder / DOCUMENT_NAME).replace(folder / SUPERSEDED_NAME)


def shard_digests(suite: Suite, outputs: Iterable[Path]) -> dict[str, str]:
    """By aspect, digests of the whole suite and not of this shard's part. Any checkout gives the
    same. `outputs` are what the pass writes."""
    settings = suite.settings
    cases = [case for case in suite.unsharded if isinstance(case, PlannedCase)]
    arms = [arm for planned in cases for arm in planned.arms.values()]
    hidden = [*suite.hidden, *outputs]
    plugins = dict.fromkeys(plugin for arm in arms for plugin in arm.plugins)
    aspects = {
        "the plugin's text": [[survey(each, hidden).digest(), outline(each)] for each in plugins],
        "the cases": [_outline(planned) for planned in cases],
        "the models": [resolve(arm.model, settings.environ) for arm in arms],
        "the judges": [sorted(planned.case.grading.judge_models(settings)) for planned in cases],
        "the options": [_option(settings, name) for name in _OPTIONS],
        "the CI run": [settings.environ.get(name) for name in _CI_RUN_VARIABLES],
    }
    return {aspect: _digest(value) for aspect, value in aspects.items()}


def _outline(planned: PlannedCase) -> list[Any]:
    case = planned.case
    task = case.task
    graders = [[each.name, each.type, each.weight, options_of(each)] for each in case.graders]
    limits = [planned.runs, task.max_turns, task.timeout_seconds, case.threshold]
    said = [*task.messages, *([task.user.described] if task.user else [])]
    return [planned.key, said, limits, graders, case.grading.expected]


def _option(settings: Settings, name: str) -> Any:
    value = getattr(settings, name)
    return sorted(value) if isinstance(value, tuple) else value


def _digest(value: Any) -> str:
    return hashlib.sha256(compact(value).encode("utf-8", "replace")).hexdigest()[:16]
