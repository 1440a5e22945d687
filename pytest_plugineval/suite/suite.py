"""All the cases of the targets that the user named."""

import contextlib
import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..engines.registry import engine_traits
from ..errors import FileError, FileErrors, UsageError
from ..files import inside, real
from ..graders.base import Grader
from ..graders.registry import grader_types
from ..layout import private_folders_of
from ..processes.scratch import scratch_folder
from ..runs.skill_list import listing_notes
from ..runs.unanswered import unanswered_notes
from ..settings import Settings
from ..subject.earlier import earlier_version
from ..subject.plugin import Plugin
from ..text import one_line, plural
from .arms import Planner
from .case import BrokenCase, Case, Location
from .changed import changed_since, unchanged_cases
from .discovery import SuiteTarget, discover, discover_skill_files, find_target
from .filters import CaseFilter
from .formats.native import NativeReader
from .formats.skill_reader import SkillFileReader
from .identity import Identities
from .label_paths import label_paths
from .planned import PlannedCase
from .skill_discovery import SkillFile
from .subjects import Subjects

logger = logging.getLogger(__name__)

_SKILLS_EVAL_DIRS = ("evals", "tests/evals")


class Suite:
    """The selected cases, planned with the user's options. Close it when done."""

    def __init__(
        self,
        named: Sequence[str],
        settings: Settings,
        graders: Iterable[type[Grader]] = (),
        *,
        loads_cases: bool = True,
    ) -> None:
        self.settings = settings
        self.engine = engine_traits(settings)
        self.targets = [find_target(name, settings) for name in named]
        self.root = Path(os.path.commonpath([target.root for target in self.targets]))
        self.cases: list[PlannedCase | BrokenCase] = []
        self.unchanged: list[str] = []
        """The names of the cases that were left out because nothing in them has changed."""
        self._identities = Identities()
        self._scratch = contextlib.ExitStack()
        self._locations: set[Location] = set()
        self._files: set[Path] = set()
        self._skill_files: list[SkillFile] = []
        self._planner = Planner(settings, self._earlier)
        wanted = CaseFilter(settings.case, settings.tag, settings.exclude)
        subjects = Subjects(self._planner.load_plugin, self._planner.named)
        self._reader = NativeReader(
            grader_types(graders), wanted, skip_scaffolds=settings.no_scaffold
        )
        self._skill_reader = SkillFileReader(wanted, subjects, self._planner.neighbours)
        if loads_cases:
            for target in self.targets:
                self._load(target)
        logger.debug("loaded %d cases from %s", len(self.cases), self.root)

        self.warnings = self._warnings()
        self.digest = self._digest()
        self.unsharded = list(self.cases)
        if changed_since(settings):
            self._leave_out_unchanged()
        self.is_shard = bool(settings.shard and self.cases)  # its own part may be empty
        if settings.shard:
            index, count = settings.shard
            self.cases = self.cases[index - 1 :: count]

    @property
    def loaded(self) -> list[PlannedCase]:
        return [case for case in self.cases if isinstance(case, PlannedCase)]

    @property
    def plugins(self) -> list[Plugin]:
        """The plugins under test."""
        plugins = (plugin for planned in self.loaded for plugin in planned.candidate.under_test)
        return list(dict.fromkeys(plugins))

    @property
    def results(self) -> Path:
        """The folder that results go to by default."""
        return self.targets[0].results

    @property
    def why_empty(self) -> str:
        if self.settings.exclude:
            return "no case is left after --eval-exclude; check it against `plugineval check`"
        if self.settings.case or self.settings.tag:
            return "no case fits --eval-case and --eval-tag; check them against `plugineval check`"
        folders = ", ".join(str(target.only or target.evals) for target in self.targets)
        problem = f"no prompt.md or case.yaml under {folders}, and no evals.json or triggers"
        return f"{problem}; `plugineval init` writes a first suite"

    @property
    def passed_over(self) -> str | None:
        """Names the files that are there and were not collected, since nobody pays unasked."""
        files = dict.fromkeys(each.location.file for each in self._skill_files)
        names = [os.path.relpath(file, self.root) for file in files if file not in self._files]
        if not names:
            return None
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        return f"not collected beside native cases: {listed}; add --eval-all-formats to run them"

    def folder_of(self, case: Case | BrokenCase) -> str:
        """A case's folder, relative to the suite's root."""
        return str(case.location.folder)[len(str(self.root)) :].lstrip("/") or "."

    def key(self, case: PlannedCase | Case | BrokenCase) -> str:
        """Tells a case from all others, on any machine."""
        if isinstance(case, PlannedCase):
            return case.key
        return f"{self.folder_of(case)}::{case.name}"

    @cached_property
    def hidden(self) -> list[Path]:
        """What no agent may read: cases, and whatever holds earlier answers."""
        arms = [arm for planned in self.loaded for arm in planned.arms.values()]
        plugins = {plugin for arm in arms for plugin in arm.plugins}
        roots = {plugin.root for plugin in plugins}
        eval_dirs = {target.evals.relative_to(target.root) for target in self.targets}
        folders = {target.evals for target in self.targets}
        folders |= {location.evals for location in self._locations}
        folders |= {each.folder for each in self._locations if each.folder.is_symlink()}
        skills = {
            skill.path.parent
            for plugin in plugins
            for skill in plugin.skills
            if not skill.is_command
        }
        folders |= {skill / name for skill in skills for name in _SKILLS_EVAL_DIRS}
        hidden = {real(folder) for folder in folders if folder.is_dir()} - roots
        hidden |= {real(file.private) for file in self._skill_files} - roots
        loose = [file.private for file in self._skill_files if file.private.is_file()]
        hidden |= {real(path) for file in loose for path in label_paths(file) if path.exists()}
        for root in roots:
            own = {folder for folder in hidden if inside(folder, root)}
            hidden.update(private_folders_of(root, eval_dirs | own))
        return sorted(hidden)

    def close(self) -> None:
        """Removes the copies of earlier versions."""
        self._scratch.close()

    def _load(self, target: SuiteTarget) -> None:
        native = discover(target)
        for found in native:
            if isinstance(found, BrokenCase):
                self.cases.append(found)
            elif not self._has_read(found):
                self._add(self._reader.read(found), found, target)
        takes_all = not native or self.settings.all_formats
        for file in discover_skill_files(target):
            self._skill_files.append(file)
            if (takes_all or file.kind == "triggers") and file.location.file not in self._files:
                self._files.add(file.location.file)
                self._add(self._skill_reader.read(file), file.location, target)

    def _add(
        self, cases: Iterable[Case | BrokenCase], location: Location, target: SuiteTarget
    ) -> None:
        """Reads and plans one file's cases. Nothing in it may keep the others from loading."""
        try:
            self.cases += [self._planned(case, target) for case in cases]
        except UsageError:
            raise
        except Exception as error:
            logger.debug("%s did not load", location.file, exc_info=True)
            problem = f"cannot be loaded ({one_line(repr(error))}); please report this"
            errors = [FileError(location.file, 1, problem)]
            self.cases.append(BrokenCase(location.folder.name, location, [], errors))

    def _has_read(self, location: Location) -> bool:
        """Notes a location, and says whether another target has led to its file already."""
        has_read = location.file in self._files
        self._files.add(location.file)
        self._locations.add(location)
        return has_read

    def _planned(self, case: Case | BrokenCase, target: SuiteTarget) -> PlannedCase | BrokenCase:
        if isinstance(case, BrokenCase):
            return case
        case = replace(case, task=replace(case.task, identity=self._identities.of(case)))
        try:
            return self._planner.plan(case, self.key(case), target.is_installed)
        except FileError as error:
            errors = [error]
        except FileErrors as several:
            errors = several.errors
        except OSError as error:
            path = Path(error.filename or case.location.folder)
            errors = [FileError(path, 1, f"unreadable: {error.strerror}")]
        return BrokenCase(case.name, case.location, case.tags, errors, case.dataset)

    def _warnings(self) -> list[str]:
        uses = Counter((tuple(each.candidate.under_test), each.case.name) for each in self.loaded)
        candidates = [
            planned.arms[contrast.candidate]
            for planned in self.loaded
            for contrast in planned.contrasts
        ]
        listings = dict.fromkeys((tuple(arm.plugins), arm.model) for arm in candidates)
        notes = (note for plugins, model in listings for note in listing_notes(plugins, model))
        return [
            *filter(None, [self.passed_over]),
            *(warning for target in self.targets for warning in target.warnings),
            *self._reader.warnings,
            *self._unused_graders(),
            *dict.fromkeys(self._skill_reader.warnings),
            *dict.fromkeys(notes),
            *dict.fromkeys(self._unanswered()),
            *self._without_plugin(),
            *(warning for plugin in self.plugins for warning in plugin.warnings),
            *(f"{n} cases are named {name}; all run" for (_, name), n in uses.items() if n > 1),
        ]

    def _unused_graders(self) -> Iterator[str]:
        """A graders/ folder beside the cases looks as if it applied to them all."""
        used = {path.parent for path in self._reader.shared_graders}
        for folder in sorted(each for target in self.targets for each in target.loose_graders):
            if not any(inside(each, real(folder)) for each in used):
                cure = "move it into a case, or name its files in case.yaml: graders: [{use: PATH}]"
                yield f"{folder}: this folder belongs to no case, so it grades nothing; {cure}"

    def _unanswered(self) -> Iterator[str]:
        for planned in self.loaded:
            yield from unanswered_notes(planned.case.task, planned.candidate.under_test)

    def _without_plugin(self) -> Iterator[str]:
        """Cases that test no plugin score the bare model, which is seldom what was meant."""
        alone = [planned.case for planned in self.loaded if not planned.candidate.under_test]
        for root, count in Counter(case.location.root for case in alone).items():
            problem = (
                f"no plugin was found for {plural(count, 'case')} in {root}, so none is loaded"
            )
            yield f"{problem}; name it with --eval-plugin PATH"

    def _digest(self) -> str:
        """Of the whole suite, so that shards of different suites are not merged."""
        outline = [self.key(case) for case in self.cases]
        outline += [f"{planned.runs} {planned.case.task.prompt}" for planned in self.loaded]
        outline += [f"{plugin.name} {plugin.version}" for plugin in self.plugins]
        outline += sorted(self.settings.allow_tools)
        return hashlib.sha256("\n".join(outline).encode("utf-8", "replace")).hexdigest()[:16]

    @cached_property
    def _scratch_folder(self) -> Path:
        return self._scratch.enter_context(scratch_folder())

    def _earlier(self, root: Path) -> Path | None:
        return earlier_version(self.settings.against or "", root, self._scratch_folder)

    def _leave_out_unchanged(self) -> None:
        same = unchanged_cases(self.loaded, self.settings, self._scratch_folder, self.hidden)
        self.unchanged = [planned.case.name for planned in same]
        left_out = set(map(id, same))
        self.cases = [case for case in self.cases if id(case) not in left_out]


def as_written(case: PlannedCase | BrokenCase) -> Case | BrokenCase:
    """What has the name, location and tags, whether or not the case loaded."""
    return case.case if isinstance(case, PlannedCase) else case
