"""Agent mocks' answers, saved in the format of `claude plugin eval` and found again in .replay/."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from ..errors import FileError
from ..files import read_json, write_text
from ..text import Json, compact
from .files import Mock


def _sha(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def recording_path(mock: Mock, given: Json, body: str, earlier: Sequence[Json]) -> Path:
    """Where a recording of this call would be adopted."""
    history = "\n".join(compact(call, sort_keys=True) for call in earlier)
    parts = [mock.server, mock.tool, compact(given, sort_keys=True), mock.digest[:16]]
    key = _sha(" ".join([*parts, _sha(body), _sha(history)]))
    return mock.path.parent.parent / ".replay" / mock.server / f"{mock.tool}-{key}.json"


def find_recording(path: Path) -> Json | None:
    """The recording at this path, if a complete one is there."""
    try:
        found = read_json(path)
    except FileError:
        return None
    complete = (
        isinstance(found, dict)
        and {"input", "recordedAt"} <= found.keys()
        and isinstance(found.get("output"), str)
        and found.get("verdict") in ("ok", "tool_error")
        # An empty answer was the model's failure, which an earlier release wrote down.
        and (found["verdict"] != "ok" or found["output"].strip())
    )
    return found if complete else None


def write_recordings(output: Path, recordings: dict[str, Json]) -> None:
    """`recordings` is keyed by the path at which each would be adopted."""
    lines = ["To replay a recording with no model call, copy it to the folder under it.", ""]
    for name, recording in sorted(recordings.items()):
        destination = Path(name)
        text = json.dumps(recording, indent=2, ensure_ascii=False) + "\n"
        path = output / "mock-recordings" / destination.parent.name / destination.name
        write_text(path, text)
        lines += [f"{path}  sha256={_sha(text)}", f"    -> {destination.parent}/"]
    write_text(output / "mock-recordings" / "ADOPT.txt", "\n".join(lines) + "\n")
