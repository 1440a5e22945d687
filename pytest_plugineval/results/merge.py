"""One document from those of a suite's shards."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import UsageError
from ..files import inside, real, replacing
from .conclude import conclude
from .document import Document, Shard, read_document
from .scoring import total_cost

# What an earlier document is renamed to when a shard starts in its folder.
SUPERSEDED_NAME = "superseded-result.json"

_COMMON_FIELDS = {
    "threshold",
    "model_override",
    "model_arms",
    "judge_model",
    "against",
    "changed_since",
    "min_delta",
    "no_regression",
    "case_filter",
    "tag_filters",
}


def merge(paths: Sequence[Path], folder: Path) -> Document:
    """Also copies the shards' transcripts into `folder`."""
    shards = _checked(paths)
    parts = [document for _, document in shards.values()]
    merged = parts[0].model_copy()
    suite = merged.suite.model_copy()
    merged.suite = suite
    assert suite.shard
    missing = [
        f"{i}/{suite.shard.count}" for i in range(1, suite.shard.count + 1) if i not in shards
    ]
    for path, document in shards.values():
        _move_runs(document, real(path.parent), folder)
    merged.cases = sorted((c for part in parts for c in part.cases), key=lambda c: (c.dir, c.name))
    unchanged = [name for part in parts for name in part.suite.unchanged or ()]
    suite.unchanged = list(dict.fromkeys(unchanged)) or None
    if not (merged.cases or missing or unchanged):
        raise UsageError("no shard ran a case; check the filters that they were given")
    merged.started_at = min(part.started_at for part in parts)
    merged.duration_seconds = max(part.duration_seconds for part in parts)
    merged.cost_usd = total_cost(part.cost_usd for part in parts)
    merged.claude_version = max(part.claude_version for part in parts)
    merged.warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    merged.partial_reason = next(filter(None, (part.partial_reason for part in parts)), None)
    if any(part.confirmations is not None for part in parts):
        merged.confirmations = [each for part in parts for each in part.confirmations or ()]
    merged.stopped_at_failure = any(part.stopped_at_failure for part in parts) or None
    if len({part.commit.sha if part.commit else None for part in parts}) > 1:
        merged.commit = None
    if missing:
        merged.partial_reason = "missing_shard"
        merged.warnings.append(f"missing shards: {', '.join(missing)}")
    suite.shard = None
    suite.ablation = max(part.suite.ablation for part in parts)
    suite.concurrency = sum(part.suite.concurrency for part in parts)
    suite.plugins = list({p.name: p for part in parts for p in part.suite.plugins}.values())
    suite.models = sorted({model for part in parts for model in part.suite.models or ()})
    suite.judge_models = sorted({m for part in parts for m in part.suite.judge_models or ()})
    return conclude(merged)


def _checked(paths: Sequence[Path]) -> dict[int, tuple[Path, Document]]:
    shards: dict[int, tuple[Path, Document]] = {}
    usual: dict[str, object] = {}
    for path in paths:
        if not path.exists() and path.with_name(SUPERSEDED_NAME).exists():
            raise UsageError(
                f"the last shard to start in {path.parent} left no result, and what is there is "
                "from an earlier pass; run that shard again"
            )
        document = read_document(path)
        suite = document.suite
        if not suite.shard:
            raise UsageError(f"{path} is not a shard; make each result with --eval-shard I/N")
        setup = _setup(document, suite.shard)
        usual = usual or setup
        differing = sorted(key for key in setup | usual if setup.get(key) != usual.get(key))
        if differing:
            cure = "run every shard on the same files with the same options"
            raise UsageError(f"{path} and {paths[0]} differ in {', '.join(differing)}; {cure}")
        if suite.shard.index in shards:
            other = shards[suite.shard.index][0]
            raise UsageError(f"{path} and {other} are both shard {suite.shard.index}; give one")
        shards[suite.shard.index] = path, document
    return shards


def _setup(document: Document, shard: Shard) -> dict[str, object]:
    """All that the shards of one pass have in common, under the names that a message gives."""
    suite = document.suite
    setup: dict[str, object] = suite.model_dump(include=_COMMON_FIELDS)
    selection = dict(suite.selection or {})
    # Jobs need not check out to the same place.
    selection["paths"] = [each.removeprefix(suite.root) for each in selection.get("paths", ())]
    setup["selection"] = selection
    setup["engine"] = document.engine
    setup["replay"] = document.replay
    setup["the release of pytest-plugineval"] = document.plugineval_version
    setup["number of shards"] = shard.count
    setup["cases, runs, grants or plugin version"] = shard.suite_digest
    return setup | shard.digests


def _move_runs(document: Document, source: Path, folder: Path) -> None:
    runs = (run for case in document.cases for run in case.all_runs)
    for run in (each for each in runs if each.trace_file):
        trace = real(source / str(run.trace_file))
        copy = real(folder / str(run.trace_file))
        if not (inside(trace, source) and inside(copy, folder) and trace.is_file()):
            continue
        run.trace_path = str(copy)
        copy.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".jsonl", ".json") if trace != copy else ():
            file = trace.with_suffix(suffix)
            if file.is_file() and not file.is_symlink():
                # What is there may be a hard link to another pass's trace.
                with file.open("rb") as original, replacing(copy.with_suffix(suffix)) as target:
                    shutil.copyfileobj(original, target)
