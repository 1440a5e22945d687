"""What stands in a history for the things that differ from one arm, or one run, to the next."""

import re

WORKSPACE = "<<workspace>>"
PLUGIN = "<<plugin>>"
PLUGIN_FILE = "<<plugin-file>>"
"""The whole result of a call that read the plugin's own files."""

SKILL_TEXT = re.compile(r"<<skill:(?P<name>[^<>\n]+)>>(?: (?P<arguments>.*))?", re.DOTALL)
SKILL_DIR = re.compile(r"<<skill-dir:(?P<name>[^<>\n]+)>>")


def skill_text_mark(name: str, arguments: str = "") -> str:
    """A whole text block, where a skill was loaded."""
    return f"<<skill:{name}>> {arguments}".strip()


def skill_dir_mark(name: str) -> str:
    """The start of a path in a skill's folder."""
    return f"<<skill-dir:{name}>>"
