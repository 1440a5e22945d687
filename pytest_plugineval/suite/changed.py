"""`--eval-changed`: which cases are just as they were at a git ref, or in an earlier copy.

A case is unchanged only if everything that is known to shape its runs or their grading is.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from ..errors import FileError, UsageError
from ..files import inside, read_json, real
from ..layout import is_case
from ..settings import Settings
from ..store.contents import is_litter, survey
from ..store.digests import Trees, file_digest
from ..store.private import is_output, is_results
from ..subject.earlier import NoSuchVersion, earlier_version
from ..subject.loading import load_copy
from ..subject.plugin import Plugin
from ..subject.references import is_cache, project_of, references_of_scripts
from .label_paths import holds_labels
from .planned import PlannedCase

_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_SHARED_SETTINGS = ("pyproject.toml", "tox.ini", "setup.cfg")
_MARKETPLACE = ".claude-plugin/marketplace.json"
_EXAMPLES = "dataset/examples"
# A script that takes a whole folder above the suite may take anything.
_TAKES_ANYTHING = re.compile(rb"""show-toplevel|\.\./\.\.(/\.?)?(["'\s)]|$)""")


def changed_since(settings: Settings) -> str | None:
    """The version to compare with. The gate implies one, unless full arms were asked for."""
    wants_full_arms = settings.ablation == "with-without" or settings.min_delta is not None
    is_implied = settings.no_regression and not wants_full_arms
    return settings.changed or (settings.against if is_implied else None)


def unchanged_cases(
    cases: Sequence[PlannedCase], settings: Settings, scratch: Path, hidden: Sequence[Path]
) -> list[PlannedCase]:
    """Raises UsageError if the option names no earlier version."""
    ref = changed_since(settings)
    assert ref

    @cache
    def comparison(root: Path) -> _Comparison | None:
        try:
            earlier = earlier_version(ref, root, scratch, option="--eval-changed")
        except NoSuchVersion:
            if any(root == planned.candidate.plugins[0].root for planned in comparable):
                raise
            return None  # a neighbour from elsewhere
        except UsageError:  # such as a build that cannot be had as it was
            return None
        return _Comparison(root, earlier, hidden) if earlier else None

    def is_unchanged(planned: PlannedCase) -> bool:
        plugins = planned.candidate.plugins
        comparisons = [comparison(plugin.root) for plugin in plugins]
        for plugin, each in zip(plugins, comparisons, strict=True):
            if not (each and each.has_same_plugin(plugin)):
                return False
        return bool(comparisons[0] and comparisons[0].has_same_case(planned))

    comparable = [each for each in cases if each.candidate.plugins and not each.case.setup_error]
    return [planned for planned in comparable if is_unchanged(planned)]


class _Comparison:
    """Today's files against the earlier ones, paired by their paths from a plugin's root."""

    def __init__(self, root: Path, earlier: Path, hidden: Sequence[Path]) -> None:
        self._root = root
        self._earlier = earlier
        self._hidden = hidden
        self._top = project_of(root) or root.parent
        self._trees = Trees()
        self.has_same_plugin = cache(self._has_same_plugin)
        self._is_same = cache(self._compare)
        self._has_same_surroundings = cache(self._compare_surroundings)
        self._has_same_settings = cache(self._compare_settings)

    def has_same_case(self, planned: PlannedCase) -> bool:
        case = planned.case
        task = case.task
        own = [*task.add_dirs, *task.inputs, *case.origin.borrowed]
        own += [source for source in task.files.values() if isinstance(source, Path)]
        own += [source.path for source in case.grading.sources.values()]
        own += [mock.path.parent for mock in planned.candidate.mocks]
        if case.dataset and task.replies_file:
            own.append(task.replies_file.parent)  # the example's folder
        if task.scaffold and _TAKES_ANYTHING.search(task.scaffold.read_bytes()):
            return False
        location = case.location
        return self._has_same_surroundings(location.file, location.evals) and self._are_same(own)

    def _then(self, path: Path) -> Path:
        return Path(os.path.normpath(self._earlier / os.path.relpath(path, self._root)))

    def _has_same_plugin(self, plugin: Plugin) -> bool:
        old = load_copy(plugin, self._earlier)
        now = survey(plugin, self._hidden)
        then = survey(old, map(self._then, self._hidden))
        if now.digest() != then.digest():
            return False
        # The earlier version says nothing of what lies outside the project, or has a fixed path.
        used = [*now.in_place, *now.references.outside, *now.linked]
        if not all(inside(path, self._top) for path in used):
            return False
        in_place = [*now.in_place, *now.for_hooks]
        if "node_modules" not in now.references.path_words:  # it holds only the author's tools
            in_place = [path for path in in_place if path.name != "node_modules"]
        return self._has_same_entry(plugin) and all(map(self._is_same_in_place, in_place))

    def _is_same_in_place(self, path: Path) -> bool:
        earlier = self._then(path)
        return real(earlier) == path or self._trees.digest(path) == self._trees.digest(earlier)

    def _has_same_entry(self, plugin: Plugin) -> bool:
        """Another plugin's entry in the same marketplace is no change to this one."""
        listings = (folder / _MARKETPLACE for folder in self._folders_above(self._root))
        return all(
            _entries(path, plugin.name) == _entries(self._then(path), plugin.name)
            for path in listings
        )

    def _compare_surroundings(self, file: Path, evals: Path) -> bool:
        """A case's own folder, all that its suite shares, and what their scripts use."""
        folder = file.parent
        places = [folder, evals] if inside(folder, evals) else [file]
        if not self._are_same(places):
            return False
        scripts = [each for each in _files(places[0]).values() if _may_refer(each)]
        if not self._has_same_references(folder, scripts):
            return False
        return all(map(self._has_same_settings, self._folders_above(folder)))

    def _compare_settings(self, folder: Path) -> bool:
        """The conftest.py and pytest's ini file in one folder."""
        files = [folder / name for name in ("conftest.py", *_PYTEST_FILES)]
        for path in (folder / name for name in _SHARED_SETTINGS):
            if _configures_pytest(path) or _configures_pytest(self._then(path)):
                files.append(path)
        return self._are_same(files) and self._has_same_references(folder, files[:1])

    def _has_same_references(self, folder: Path, scripts: list[Path]) -> bool:
        references = references_of_scripts(folder, [each for each in scripts if each.is_file()])
        return not references.absolute and self._are_same(references.outside)

    def _folders_above(self, folder: Path) -> list[Path]:
        return [each for each in (folder, *folder.parents) if inside(each, self._top)]

    def _are_same(self, paths: Iterable[Path]) -> bool:
        return all(map(self._is_same, paths))

    def _compare(self, path: Path) -> bool:
        now = _files(path)
        then = _files(self._then(path))
        if now.keys() != then.keys():
            return False
        # One and the same file was reached in both versions, so its past is unknown.
        if any(real(now[name]) == real(then[name]) for name in now):
            return real(self._earlier) == self._root
        return all(file_digest(now[name]) == file_digest(then[name]) for name in now)


def _files(top: Path) -> dict[str, Path]:
    """By relative name, less results, litter, labels, and the cases and examples further down."""

    def below(path: Path, name: str, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
        if holds_labels(path):
            return
        if path.is_file() and not is_output(path):
            yield name, path
        if not path.is_dir() or real(path) in above:
            return
        names = os.listdir(path) if os.access(path, os.R_OK | os.X_OK) else []
        is_other_case = is_case(path) and not is_in_case
        if name and (is_other_case or name == f"/{_EXAMPLES}" or is_results(path, names)):
            return
        for child in names:
            is_output_folder = child == "results" and not (name or is_in_case)
            if not (is_output_folder or is_litter(child) or is_cache(child)):
                yield from below(path / child, f"{name}/{child}", above | {real(path)})

    is_in_case = any(map(is_case, (top, *top.parents)))
    return dict(below(top, "", frozenset()))


def _may_refer(file: Path) -> bool:
    """Whether a case's file is a script, or may hold a command."""
    is_definition = file.name == "case.yaml" or file.parent.name == "graders"
    return is_definition or file.suffix in (".py", ".sh", ".bash", ".js", ".mjs", "")


def _configures_pytest(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb"(?m)^\[(tool[.:])?pytest", path.read_bytes()))


def _entries(marketplace: Path, name: str) -> list[object]:
    with contextlib.suppress(FileError, LookupError, TypeError):
        return [entry for entry in read_json(marketplace)["plugins"] if entry["name"] == name]
    return []
