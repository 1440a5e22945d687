"""Where a grader's labels lie. They are about the judge, and so are no part of any run."""

from pathlib import Path

_FOLDER_SUFFIX = ".labels"
_FILE_SUFFIX = ".labels.yaml"


def labels_file(source: Path) -> Path:
    """For the graders that are written in `source`."""
    return source.with_name(source.stem + _FILE_SUFFIX)


def attachments_folder(source: Path) -> Path:
    """Holds the images and other binary files of those labels."""
    return source.with_name(source.stem + _FOLDER_SUFFIX)


def label_paths(source: Path) -> list[Path]:
    """Both, whether or not they exist."""
    return [labels_file(source), attachments_folder(source)]


def holds_labels(path: Path) -> bool:
    """Whether this is one of the two. A fixture that only has such a name is not."""
    if not path.name.endswith((_FILE_SUFFIX, _FOLDER_SUFFIX)):
        return False
    stem = path.name.rpartition(_FOLDER_SUFFIX)[0]
    if path.parent.name == "graders":
        return True
    return stem in ("case", "evaluators", "prompt") or path.with_name(f"{stem}.json").is_file()
