"""Finds the plugin that a test function tests, and plans the cases that it asks for."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import UsageError
from ..files import inside, real
from ..layout import eval_folder, is_plugin, nearest_plugin
from ..settings import Settings
from .arms import Planner
from .case import Case, Location
from .discovery import SuiteTarget
from .identity import Identities
from .planned import PlannedCase

_LONGEST_FILE_NAME = 80


class OtherPlugin(Exception):
    """The test belongs to a plugin that nobody named."""


def replies_folder(test_file: Path) -> Path:
    """Where the replies of one file's tests lie."""
    return test_file.parent / "replies" / test_file.stem


def replies_file(test_file: Path, name: str) -> Path:
    """Of one case. A name that a file cannot bear exactly, on any system, gains a digest."""
    stem = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-")[:_LONGEST_FILE_NAME]
    if stem != name or stem != stem.lower():
        stem += "-" + hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:8]
    return replies_folder(test_file) / f"{stem}.yaml"


class FunctionPlanner:
    """Applies a pass's options to the cases of test functions. `targets` are those named."""

    def __init__(self, settings: Settings, targets: Sequence[SuiteTarget]) -> None:
        # A test's assertions count on the runs and the arms that it asked for.
        self._settings = replace(
            settings,
            runs=None,
            ablation="with-without",
            against=None,
            changed=None,
            threshold=None,
            min_delta=None,
            no_regression=False,
            confirm=False,
        )
        self._targets = targets
        self._planner = Planner(self._settings, lambda _: None)
        self._identities = Identities()

    def location_of(self, test_file: Path) -> Location:
        """With the eval folder of the test's plugin, or else of the first one that was named.

        Raises OtherPlugin.
        """
        targets = self._targets
        around = [target for target in targets if inside(test_file, target.root)]
        if around:
            target = max(around, key=lambda each: len(each.root.parts))
            own = nearest_plugin(test_file.parent, target.root)
            is_nested = own and own != target.root
            evals = eval_folder(own, self._settings.dir) if own and is_nested else target.evals
            return Location(target.root, evals, test_file)
        own = next(filter(is_plugin, test_file.parents), None)
        if own and not self._settings.plugin:
            targets = [each for each in targets if each.is_installed or inside(each.root, own)]
        if not targets:
            raise OtherPlugin(f"it lies in the plugin {own}; name that with --plugin-eval")
        return Location(targets[0].root, targets[0].evals, test_file)

    def plan(self, case: Case, key: str) -> PlannedCase:
        """In both arms, on every model. Raises FileError, FileErrors or UsageError."""
        location = case.location
        if not (self._settings.plugin or case.plugin_roots):
            self._check_one_plugin(location)
        if not inside(location.file, location.evals):  # it still gets the eval folder's mocks
            location = replace(location, file=location.evals / location.file.name)
        case = replace(case, origin=replace(case.origin, location=location))
        case = replace(case, task=replace(case.task, identity=self._identities.of(case)))
        return self._planner.plan(case, key, is_installed=False)

    def _check_one_plugin(self, location: Location) -> None:
        cure = "move the test into its plugin, or pass --eval-plugin PATH"
        roots = {real(target.root) for target in self._targets}
        if len(roots) > 1 and not inside(location.file, location.root):
            raise UsageError(f"several plugins are named, and this test lies in none; {cure}")
        if not nearest_plugin(location.evals.parent, location.root):
            raise UsageError(f"{location.root} is no plugin, and this test lies in none; {cure}")
