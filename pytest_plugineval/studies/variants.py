"""Changed copies of a plugin, and the runs that compare one with the original."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import UsageError
from ..files import inside, real
from ..layout import MANIFESTS
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..runs.arm import Arm
from ..store.contents import survey
from ..store.frozen import FrozenCopy
from ..subject.loading import load_copy, load_plugin
from ..subject.plugin import Plugin
from ..subject.references import project_of
from ..suite.planned import PlannedCase

Edits = Mapping[Path, str | None]
"""By its path in the user's plugin, each file's new text, or None to remove it."""


class Original:
    """A plugin as it was when the study first asked, from which changed copies are made."""

    def __init__(
        self, plugin: Plugin, folder: Path, hidden: Iterable[Path], secrets: Sequence[str]
    ) -> None:
        self._plugin = plugin
        self._mirror = folder
        self._copy = FrozenCopy(survey(plugin, hidden, secrets), folder)
        project = project_of(plugin.root)
        if project:  # a link may lead anywhere in the project, so the copy must lie in one too
            (self._copy.place_of(project) / ".git").mkdir(parents=True, exist_ok=True)

    def changed(self, edits: Edits, folder: Path) -> Plugin:
        """The plugin with these edits, laid out in an empty folder."""

        def place_of(path: Path) -> Path:
            return folder / self._copy.place_of(path).relative_to(self._mirror)

        shutil.copytree(self._mirror, folder, symlinks=True, dirs_exist_ok=True)
        for path, text in edits.items():
            _edit(path, place_of(path), text, folder)
        plugin = self._plugin
        root = place_of(plugin.root)
        if plugin.root / MANIFESTS[0] in edits:
            plugin = replace(plugin, manifest=load_plugin(root).manifest)
        return load_copy(plugin, root)


def _edit(path: Path, place: Path, text: str | None, folder: Path) -> None:
    """Follows links while they stay in the copy, and never into the user's own files."""
    target = real(place)
    if not inside(target, folder):
        target = real(place.parent) / place.name
    if not inside(target, folder):
        raise UsageError(f"{path} lies in a linked folder that runs use in place; copy it in")
    mode = target.stat().st_mode if target.exists() else None
    target.unlink(missing_ok=True)
    if text is not None:
        target.write_bytes(text.encode("utf-8", "replace"))
        if mode is not None:
            target.chmod(mode)


def arm_with(planned: PlannedCase, original: Plugin, changed: Plugin, name: str) -> Arm:
    """A case's arm with a changed copy in a plugin's place. Each copy needs a name of its own."""
    arm = planned.candidate
    plugins = [changed if plugin is original else plugin for plugin in arm.plugins]
    return replace(arm, name=name, plugins=plugins, role=arm.side)


def plan_in(planned: PlannedCase, arm: Arm, number: int) -> RunPlan:
    """A run that explores. The store may answer it with one that any earlier pass made."""
    return RunPlan(planned.case.task, arm, number, planned.case.grading)


def fresh_pair(planned: PlannedCase, changed: Arm, number: int) -> tuple[RunPlan, RunPlan]:
    """A run of the changed arm and one of the original, which serve this comparison alone."""
    original = planned.candidate
    new = replace(changed, compared_with=original, is_confirming=True)
    old = replace(
        original,
        name=f"before-{changed.name}",
        role=original.side,
        compared_with=changed,
        is_confirming=True,
    )
    return plan_in(planned, new, number), plan_in(planned, old, number)


def score_of(outcome: RunOutcome) -> float | None:
    """None for a run that says nothing about the plugin."""
    return outcome.result.score if outcome.result and outcome.result.is_sample else None
