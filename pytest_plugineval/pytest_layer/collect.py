"""Loads the suite that was asked for, and gives pytest a collector for each case file."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..errors import UsageError
from ..files import real
from ..layout import is_case
from ..suite.case import BrokenCase, Case, Location
from ..suite.discovery import find_target
from ..suite.planned import PlannedCase
from ..suite.suite import Suite, as_written
from ..text import printable
from . import compat
from .ini import read_settings
from .items import BrokenItem, ItemSpec, RunItem
from .selection import Selection

MARK = "plugineval"
TAG_PREFIX = "eval_"


def load_suite(config: pytest.Config, selection: Selection) -> Suite | None:
    """None when -k names no case, and so was meant for ordinary tests."""
    settings = read_settings(config)
    targets = selection.targets
    if selection.names:
        narrowed = replace(settings, case=tuple(selection.names), against=None, shard=None)
        cases = [as_written(case) for case in Suite(targets, narrowed).cases]
        named = [case for case in cases if _is_named(case, selection.names)]
        targets = sorted({str(case.location.root) for case in named})
        if not targets:
            return None
    for target in targets:
        _load_conftests(config, find_target(target, settings).evals)
    further = [each for found in config.hook.pytest_plugineval_graders() for each in found]
    return Suite(targets, settings, further)


def _load_conftests(config: pytest.Config, evals: Path) -> Path:
    """pytest loads them as it walks to a test, and it does not walk to a case."""
    folder = evals.parent if is_case(evals) else evals
    compat.load_conftests(config, folder)
    return folder


def _is_named(case: Case | BrokenCase, names: Collection[str]) -> bool:
    return case.name in names or case.dataset in names


def specs_by_file(
    config: pytest.Config, suite: Suite, selection: Selection
) -> dict[str, list[ItemSpec]]:
    """The items to make, by the part of their node id that comes before `::`."""
    files: dict[Path, list[ItemSpec]] = defaultdict(list)
    node_ids = {real(path): names for path, names in selection.node_ids.items()}
    unmatched = {name for names in node_ids.values() for name in names}
    for planned in suite.cases:
        case = as_written(planned)
        if selection.names and not _is_named(case, selection.names):
            continue
        specs = _specs(planned, suite.key(planned))
        wanted = _ids_at(case.location, node_ids) if node_ids else None
        if wanted:
            matches = {spec: _naming(spec, wanted) for spec in specs}
            specs = [spec for spec, names in matches.items() if names]
            unmatched.difference_update(*matches.values())
        files[case.location.file] += specs
    if unmatched:
        raise UsageError(f"no eval item is named {min(unmatched)}; see them with --collect-only")
    root = real(config.rootpath)
    return {printable(os.path.relpath(file, root)): specs for file, specs in files.items() if specs}


def _ids_at(location: Location, node_ids: dict[Path, set[str]]) -> set[str] | None:
    return node_ids.get(real(location.file)) or node_ids.get(real(location.folder))


def _specs(planned: PlannedCase | BrokenCase, key: str) -> list[ItemSpec]:
    name = " ".join(printable(as_written(planned).name).replace("::", ":").split())
    if isinstance(planned, BrokenCase):
        return [ItemSpec(name, planned, key, None)]
    return [
        ItemSpec(f"{name}[{label}]" if label else name, planned, key, plan)
        for label, plan in planned.items
    ]


def _naming(spec: ItemSpec, node_ids: set[str]) -> set[str]:
    """Those of the ids that name an item. A broken case's one item stands for each of its runs."""
    case = as_written(spec.case)
    names = {each for each in node_ids if each in (spec.name, case.name, case.dataset)}
    if not spec.plan:
        names |= {each for each in node_ids if each.startswith(f"{spec.name}[")}
    return names


def register_marks(config: pytest.Config, suite: Suite, users: list[str]) -> dict[str, Any]:
    """A mark for each tag. `users` are the ini file's own markers, which a tag may share."""
    lines = set(config.getini("markers")) - set(users)
    taken = {re.split(r"[:(]", line)[0].strip() for line in lines} | {"and", "or", "not", MARK}
    config.addinivalue_line("markers", f"{MARK}: a run of an eval case")
    marks = {}
    for tag in dict.fromkeys(tag for case in suite.cases for tag in as_written(case).tags):
        name = re.sub(r"[^\w.+/-]", "_", tag)
        if name in taken or name[:1] in ("", "_"):
            name = TAG_PREFIX + name
        config.addinivalue_line("markers", f"{name}: eval cases with this tag")
        marks[tag] = getattr(pytest.mark, name)
    return marks


class CaseCollector(pytest.File):
    """The items of one file's cases. `tags` has the mark of each tag."""

    def __init__(self, *, specs: list[ItemSpec], tags: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._specs = specs
        self._tags = tags
        self._case = as_written(specs[0].case)
        self.add_marker(MARK)
        if self.config.pluginmanager.hasplugin("timeout"):
            # An item also waits for the runs ahead of it; its own limit is `timeout_seconds`.
            self.add_marker(pytest.mark.timeout(0))

    def collect(self) -> list[pytest.Item]:
        folder = _load_conftests(self.config, self._case.location.evals)
        hooks = self.session.gethookproxy(folder)
        items: list[pytest.Item] = []
        for spec in self._specs:
            item_type = RunItem if spec.plan else BrokenItem
            nodeid = f"{self.nodeid}::{spec.name}"
            item = item_type.from_parent(
                self, name=spec.name, nodeid=nodeid, path=self.path, spec=spec, hooks=hooks
            )
            for tag in as_written(spec.case).tags:
                item.add_marker(self._tags[tag])
            items.append(item)
        _fail_whole_cases(self.config, items)
        return items


def _fail_whole_cases(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """A verdict is the case's, so for --lf one failed run, or a failure to load, is all of them."""
    last_failed = compat.last_failed(config)
    if not last_failed:
        return
    cases = {_case_id(item.nodeid) for item in items}
    file = items[0].nodeid.partition("::")[0]
    in_file = [key for key in last_failed if str(key).startswith(file)]
    failed = set()
    for key in in_file:
        if _case_id(str(key)) in cases:
            failed.add(_case_id(str(key)))
            del last_failed[key]
    for item in items:
        if _case_id(item.nodeid) in failed:
            last_failed[compat.last_failed_key(item)] = True


def _case_id(nodeid: str) -> str:
    """An item's id, less the label of its run."""
    return re.sub(r"\[with[^\[\]]*\]$", "", nodeid)
