"""What the live API is documented to refuse. The error texts are ours."""

import base64
import hashlib
import json
import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema

from tests.api.request import Json, Request, blocks

EFFORTS = ["low", "medium", "high", "xhigh", "max"]
RETIRED_MODEL = re.compile(r"claude-3|-4-20250514|opus-4-1|-4-0$")


def first_fault(request: Request) -> str | None:
    body = request.body
    faults = [request.fault(), *model_faults(body, request.is_bedrock), *tool_faults(body)]
    faults += [*media_faults(body), *thinking_faults(body)]
    return next(filter(None, faults), None)


def version(model: str) -> tuple[int, int]:
    found = re.search(r"claude-[a-z]+-(\d)(?:-(\d)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def efforts(model: str) -> list[str]:
    if version(model) >= (4, 7):
        return EFFORTS
    if version(model) == (4, 6):
        return [effort for effort in EFFORTS if effort != "xhigh"]
    return EFFORTS[:3] if "opus-4-5" in model else []


def unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        ignored = ("cache_control", "caller", "citations")
        return {key: unmarked(child) for key, child in value.items() if key not in ignored}
    return [unmarked(child) for child in value] if isinstance(value, list) else value


def signature(body: Json, messages: list[Json], own: list[Json]) -> str:
    def plain(content: Any) -> list[Json]:
        return [block for block in unmarked(blocks(content)) if block["type"] != "thinking"]

    system = plain(body.get("system", []))
    system = [block for block in system if not block["text"].startswith("x-anthropic-billing")]
    tools = [tool for tool in unmarked(body.get("tools", [])) if not tool.get("defer_loading")]
    said = [(m["role"], block) for m in messages for block in plain(m["content"])]
    seen = json.dumps([system, tools, said, plain(own)], sort_keys=True)
    return base64.b64encode(hashlib.sha512(seen.encode()).digest()).decode()


def every_block(messages: list[Json]) -> Iterator[Json]:
    for message in messages:
        for block in blocks(message["content"]):
            yield block
            if block["type"] == "tool_result":
                yield from blocks(block.get("content", []))


def model_faults(body: Json, is_bedrock: bool) -> Iterator[str]:
    model = body["model"]
    if "claude" not in model:  # a gateway's name says nothing of what it takes
        return
    effort = body.get("output_config", {}).get("effort")
    old_on_bedrock = is_bedrock and version(model) < (4, 7)
    if old_on_bedrock and body.get("anthropic_version") != "bedrock-2023-05-31":
        yield f"Invalid API version: {body.get('anthropic_version')}"
    if effort is not None and effort not in efforts(model):
        yield f"This model does not support effort {effort!r}"
    if body.get("thinking", {}).get("type") == "adaptive" and version(model) < (4, 6):
        yield "adaptive thinking is not supported on this model"


@cache
def is_valid_schema(text: str) -> bool:
    try:
        jsonschema.Draft202012Validator.check_schema(json.loads(text))
    except jsonschema.SchemaError:
        return False
    return True


def tool_faults(body: Json) -> Iterator[str]:
    tools = body.get("tools", [])
    for index, tool in enumerate(tools):
        if "input_schema" not in tool:
            continue
        schema = tool["input_schema"]
        where = f"tools.{index}.custom.input_schema"
        if schema.get("type") != "object":
            yield f"{where}.type: Input should be 'object'"
        if {"anyOf", "oneOf", "allOf"} & schema.keys():
            yield f"{where}: input_schema does not support oneOf, allOf, or anyOf at the top level"
        if not all(re.fullmatch(r"[\w.-]{1,64}", key) for key in schema.get("properties") or {}):
            yield f"{where}.properties: Property keys should match pattern"
        if not is_valid_schema(json.dumps(schema)):
            yield f"{where}: JSON schema is invalid. It must match JSON Schema draft 2020-12"
    names = [tool["name"] for tool in tools]
    for block in every_block(body["messages"]):
        if block["type"] == "tool_reference" and block["tool_name"] not in names:
            yield f"Tool reference '{block['tool_name']}' not found in available tools"


def media_faults(body: Json) -> Iterator[str]:
    found = list(every_block(body["messages"]))
    images = [block["source"] for block in found if block["type"] == "image"]
    for source in images:
        data = base64.b64decode(source["data"])
        is_png = data.startswith(b"\x89PNG")
        if is_png != (source["media_type"] == "image/png"):
            yield f"Image does not match the provided media type {source['media_type']}"
        elif is_png and b"IEND" not in data[-12:]:
            yield "Could not process image"
        elif is_png and max(struct.unpack(">II", data[16:24])) > (2000 if images[20:] else 8000):
            yield "At least one of the image dimensions exceed max allowed size"
    for block in found:
        if block["type"] == "document" and block["source"]["type"] == "base64":
            data = base64.b64decode(block["source"]["data"])
            if b"%%EOF" not in data:
                yield "The PDF specified was not valid."
            if b"/Encrypt" in data:
                yield "The PDF specified is password protected."


def thinking_faults(body: Json) -> Iterator[str]:
    for i, message in enumerate(body["messages"]):
        content = blocks(message["content"])
        if message["role"] != "assistant" or not content:
            continue
        if content[-1]["type"] == "thinking":
            yield f"messages.{i}: The final block in an assistant message cannot be `thinking`."
        for j, block in enumerate(content):
            if block["type"] != "thinking":
                continue
            if block.get("signature") != signature(body, body["messages"][:i], content[:j]):
                yield f"messages.{i}.content.{j}: Invalid `signature` in `thinking` block"
