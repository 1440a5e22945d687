"""Turns an MCP tool, mocked or real, into a definition that the API accepts.

One tool that it refuses fails every request. As in Claude Code, alternatives at a schema's root are
flattened, and a tool with an odd parameter name or an invalid schema is left out.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ..text import Json, compact, one_line

LONGEST_DESCRIPTION = 4096

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_OLDER_DRAFT = re.compile(r"draft-0[3-7]|draft/2019-09|json-schema\.org/schema")
_ALTERNATIVES = {"anyOf": "at least one", "oneOf": "exactly one"}
_COMBINERS = ("allOf", *_ALTERNATIVES)

# The keywords whose value is a schema or a list of them, and those that map names to schemas.
_HOLDS_SCHEMAS = {
    *_COMBINERS,
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else"),
}
_MAPS_TO_SCHEMAS = {"properties", "patternProperties", "definitions", "$defs", "dependencies"}


class _Unusable(Exception):
    """Why a tool is left out."""


def offered(
    name: str, description: str | None, schema: Json, warn: Callable[[str], None]
) -> Json | None:
    """The tool's definition, or None if it is left out. `warn` hears of either change."""
    try:
        if not _TOOL_NAME.fullmatch(name):
            raise _Unusable("its full name is over 128 characters; shorten it")
        accepted, rules, repairs = _accepted(compact(schema))
    except _Unusable as reason:
        warn(f"the MCP tool {name} was left out, since the API would refuse it: {reason}")
        return None
    for repair in repairs:
        warn(f"the API would refuse the schema of the MCP tool {name}, so {repair}")
    text = "\n\n".join(filter(None, [*rules, description]))
    if len(text) > LONGEST_DESCRIPTION:
        warn(f"the description of the MCP tool {name} is cut at {LONGEST_DESCRIPTION:,} characters")
        text = text[:LONGEST_DESCRIPTION] + "…"
    return {"name": name, "description": text, "input_schema": accepted}


@lru_cache(maxsize=1024)  # every run has the same tools, and checking one takes milliseconds
def _accepted(text: str) -> tuple[Json, list[str], list[str]]:
    """A schema that the API takes, the rules that it no longer states, and what was changed."""
    schema = {"type": "object"} | json.loads(text)
    rules = []
    repairs = []
    try:
        if _OLDER_DRAFT.search(str(schema.get("$schema"))) and _flaw(schema):
            schema = _upgraded(schema)
            repairs.append("it was rewritten in draft 2020-12 of JSON Schema")
        flaw = _flaw(schema)
        if flaw:
            raise _Unusable(f"its schema is not valid in draft 2020-12 of JSON Schema ({flaw})")
        if schema.keys() & _COMBINERS:
            rules = list(_rules(schema))
            schema = _flattened(schema)
            repairs.append("the anyOf, oneOf or allOf at its root was flattened")
    except RecursionError:
        raise _Unusable("its schema is nested too deeply, or includes itself") from None
    if "object" not in schema["type"]:  # one name, or a list of them
        raise _Unusable('its schema needs "type": "object"')
    for parameter in schema.get("properties", {}):
        if not _PARAMETER_NAME.fullmatch(parameter):
            cure = "use 1 to 64 letters, digits, _ . and -"
            raise _Unusable(f"rename its parameter `{one_line(parameter, 80)}` to {cure}")
    return schema | {"type": "object"}, rules, repairs


def _flaw(schema: Json) -> str | None:
    if schema == {"type": "object"}:  # most mocks', which spares the import
        return None
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    # With no check of formats, which would hold a `pattern` to Python's syntax.
    validator = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    error = best_match(validator.iter_errors(schema))
    return f"at {error.json_path}: {one_line(error.message, 120)}" if error else None


def _upgraded(schema: Any) -> Any:
    """With the keywords whose meaning has changed since drafts 3 to 7 in their new form."""
    if isinstance(schema, list):
        return [_upgraded(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    new = {}
    for key, value in schema.items():
        if key in _HOLDS_SCHEMAS:
            new[key] = _upgraded(value)
        elif key in _MAPS_TO_SCHEMAS and isinstance(value, dict):
            new[key] = {name: _upgraded(each) for name, each in value.items()}
        elif key not in ("$schema", "id", "$id", "$recursiveAnchor"):
            new[key] = value
    if isinstance(new.get("items"), list):
        new["prefixItems"] = new.pop("items") or [True]
        new["items"] = new.pop("additionalItems", True)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(exclusive), bool):
            is_exclusive = new.pop(exclusive)
            if is_exclusive and bound in new:
                new[exclusive] = new.pop(bound)
    if new.get("type") == "any":
        del new["type"]
    if isinstance(new.get("required"), bool):
        del new["required"]
    flagged = _flagged_as_required(schema.get("properties"))
    if flagged:
        new["required"] = list(dict.fromkeys([*(new.get("required") or []), *flagged]))
    return new


def _flagged_as_required(properties: Any) -> list[str]:
    """Draft 3 marks each property itself."""
    pairs = properties.items() if isinstance(properties, dict) else ()
    return [name for name, each in pairs if isinstance(each, dict) and each.get("required") is True]


def _flattened(root: Json) -> Json:
    """One object with the parameters of every branch."""
    variants: dict[str, list[Any]] = {}
    for name, each in _parameters(root, root):
        if each not in variants.setdefault(name, []):
            variants[name].append(each)
    properties = {
        name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in variants.items()
    }
    rest = {key: value for key, value in root.items() if key not in _COMBINERS}
    return rest | {"properties": properties, "required": _required(root, root)}


def _branches(schema: Json, combiner: str, root: Json) -> list[Json]:
    """With a reference to one of the root's definitions followed."""
    branches = []
    for branch in schema.get(combiner, []):
        if not isinstance(branch, dict):
            continue
        found = re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", branch.get("$ref", ""))
        target = root.get(found[1], {}).get(found[2]) if found else None
        branches.append(target | branch if isinstance(target, dict) else branch)
    return branches


def _parameters(schema: Json, root: Json) -> Iterator[tuple[str, Any]]:
    own = schema.get("properties", {})
    yield from own.items()
    for combiner in _COMBINERS:
        for branch in _branches(schema, combiner, root):
            yield from (pair for pair in _parameters(branch, root) if pair[0] not in own)


def _required(schema: Json, root: Json) -> list[str]:
    names = list(schema.get("required", []))
    for branch in _branches(schema, "allOf", root):
        names += _required(branch, root)
    return list(dict.fromkeys(names))


def _rules(root: Json) -> Iterator[str]:
    """What the alternatives asked for, in words."""
    for combiner, how_many in _ALTERNATIVES.items():
        groups = [_required(branch, root) for branch in _branches(root, combiner, root)]
        if groups and all(groups):
            listed = "; ".join(" + ".join(group) for group in groups)
            yield f"Give {how_many} of these sets of parameters: {listed}."
