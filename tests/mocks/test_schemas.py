"""An MCP tool is offered in a form that the API accepts, or left out with a warning."""

import random

import pytest
from jsonschema import Draft202012Validator

from pytest_plugineval.mocks.schemas import offered

pytestmark = pytest.mark.quick

TEXT = {"type": "string"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"


def offer(schema, name="mcp__s__find"):
    warnings = []
    return offered(name, "Finds.", schema, warnings.append), warnings


def test_a_valid_schema_is_left_alone():
    named = {"type": "string", "pattern": r"(?<year>\d+)\p{L}"}
    schema = {"$schema": DRAFT_4, "type": "object", "properties": {"a.b-c": named}}
    definition, warnings = offer(schema)
    assert definition == {"name": "mcp__s__find", "description": "Finds.", "input_schema": schema}
    assert not warnings


def test_alternatives_at_the_root_become_one_object_and_a_sentence():
    by_url = {"properties": {"url": TEXT, "kind": {"const": "url"}}, "required": ["url"]}
    by_id = {"properties": {"id": TEXT, "kind": {"const": "id"}}, "required": ["id"]}
    definition, (warning,) = offer(
        {"$defs": {"U": by_url}, "oneOf": [{"$ref": "#/$defs/U"}, by_id]}
    )
    schema = definition["input_schema"]
    kinds = {"anyOf": [{"const": "url"}, {"const": "id"}]}
    assert schema["properties"] == {"url": TEXT, "id": TEXT, "kind": kinds}
    assert schema["required"] == []
    assert definition["description"].startswith(
        "Give exactly one of these sets of parameters: url;"
    )
    assert "mcp__s__find" in warning


def test_all_of_keeps_what_each_part_requires():
    parts = [{"properties": {name: TEXT}, "required": [name]} for name in "ab"]
    definition, _ = offer({"allOf": parts})
    assert definition["input_schema"]["required"] == ["a", "b"]


def test_an_older_draft_keeps_its_meaning():
    properties = {
        "id": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True},
        "pair": {"type": "array", "items": [TEXT], "additionalItems": False},
    }
    definition, warnings = offer({"$schema": DRAFT_4, "properties": properties})
    is_valid = Draft202012Validator(definition["input_schema"]).is_valid
    assert is_valid({"id": 1, "pair": ["a"]})
    assert not is_valid({"id": 0})
    assert not is_valid({"pair": ["a"]})
    assert not is_valid({"id": 1, "pair": ["a", "b"]})
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("schema", "cure"),
    [
        ({"properties": {"ids[]": TEXT}}, "rename its parameter `ids[]`"),
        ({"anyOf": [{"properties": {"größe": TEXT}}]}, "rename its parameter `größe`"),
        ({"properties": {"a": {"type": "text"}}}, "$.properties.a.type"),
        ({"type": "array"}, '"type": "object"'),
        (
            {"$defs": {"A": {"allOf": [{"$ref": "#/$defs/A"}]}}, "allOf": [{"$ref": "#/$defs/A"}]},
            "itself",
        ),
    ],
)
def test_a_tool_that_cannot_be_repaired_is_left_out(schema, cure):
    definition, (warning,) = offer(schema)
    assert definition is None
    assert cure in warning


def test_a_name_that_is_too_long_is_left_out():
    assert offer({}, "mcp__s__" + "x" * 121)[0] is None


def test_whatever_is_offered_is_valid():
    chance = random.Random(3)
    keys = ["anyOf", "oneOf", "allOf", "properties", "items", "required", "type", "$ref", "a"]

    def value(depth):
        leaves = [True, None, 1, "object", "#/$defs/a", ["a"], TEXT]
        if not depth or chance.random() < 0.3:
            return chance.choice(leaves)
        nested = {chance.choice(keys): value(depth - 1) for _ in range(chance.randint(0, 2))}
        return chance.choice([nested, [nested]])

    kept = 0
    for _ in range(300):
        schema = {chance.choice(keys): value(3), "$schema": DRAFT_4}
        definition, warnings = offer(schema)
        assert definition or warnings
        if definition:
            kept += 1
            Draft202012Validator.check_schema(definition["input_schema"])
            assert not definition["input_schema"].keys() & {"anyOf", "oneOf", "allOf"}
    assert kept > 50
