"""Print the JSON Schema of case.yaml, of a grader's frontmatter, or of the result.

plugineval schema case
plugineval schema grader regex
plugineval schema result
"""

import argparse
import json
from typing import Any

from ..errors import UsageError
from ..graders.built_in import traits_of
from ..text import Json

_SHARED_GRADER = {
    "type": "object",
    "properties": {"use": {"type": "string"}},
    "required": ["use"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", default="case", choices=["case", "grader", "result"])
    parser.add_argument("type", nargs="?", metavar="TYPE", help="a grader type (default: any)")


def execute(args: argparse.Namespace) -> int:
    from ..results.document import Document
    from ..suite.formats.casefile import CaseFile

    if args.type and args.kind != "grader":
        raise UsageError(f"only `schema grader` takes a type; drop {args.type}")
    if args.kind == "result":
        schema = Document.model_json_schema()
    elif args.kind == "grader":
        schema = _graders(args.type, in_file=True)
    else:
        schema = CaseFile.model_json_schema()
        graders = _graders(None, in_file=False)
        schema["$defs"] |= graders.pop("$defs")
        schema["properties"]["graders"]["items"] = graders
        graders["oneOf"].append(_SHARED_GRADER)
    print(
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=2)
    )
    return 0


def _graders(name: str | None, *, in_file: bool) -> Json:
    from ..graders.evaluator import Evaluator
    from ..graders.registry import grader_types
    from ..parsing.validation import unknown

    types = grader_types()
    if name and name not in types:
        raise UsageError(unknown("grader type", name, types))
    options: list[Json] = []
    shared: dict[str, Any] = {}
    for kind in [types[name]] if name else types.values():
        schema = kind.model_json_schema()
        options.append(schema)
        shared |= schema.pop("$defs", {})
        # A Markdown file's name and body supply two of the keys.
        optional = {"name", traits_of(kind).body_key} if in_file else set()
        if issubclass(kind, Evaluator):
            schema["properties"]["config"] = {
                "type": "object",
                "properties": {**schema["properties"]},
            }
            optional.add(traits_of(kind).body_key)
        schema["required"] = ["type", *(key for key in schema["required"] if key not in optional)]
    return (options[0] if name else {"oneOf": options}) | {"$defs": shared}
