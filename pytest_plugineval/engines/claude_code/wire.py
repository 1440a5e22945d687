"""The Messages API over HTTP, as Claude Code speaks it to Anthropic and to each cloud."""

import asyncio
import base64
import json
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from ...text import Json

_MESSAGES = re.compile(r".*/v1/messages")
_COUNT = re.compile(r".*/v1/messages/count_tokens")
_BEDROCK = re.compile(r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?")
_VERTEX = re.compile(r".*/models/(?!count-tokens:)(?P<model>[^/]+):(streamR|r)awPredict")
_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}
# For each field that is streamed in pieces, the type of its pieces.
_DELTAS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}


@dataclass(frozen=True)
class HttpRequest:
    """One request as it arrived. The headers' names are in lower case."""

    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def token(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return bearer or self.headers.get("x-api-key") or self.headers.get("api-key", "")

    @property
    def counts_tokens(self) -> bool:
        return bool(_COUNT.fullmatch(self.path))

    def message_request(self) -> Json | None:
        """The body, with the model that a cloud names in the path. None for another endpoint."""
        cloud = _BEDROCK.fullmatch(self.path) or _VERTEX.fullmatch(self.path)
        if not (cloud or _MESSAGES.fullmatch(self.path)):
            return None
        request: Json = json.loads(self.body)
        return request | {"model": cloud["model"]} if cloud else request

    def reply(self, request: Json, message: Json) -> bytes:
        """The response that carries a whole message, in the form that was asked for."""
        bedrock = _BEDROCK.fullmatch(self.path)
        if bedrock and bedrock["stream"]:
            frames = b"".join(map(_bedrock_frame, _events(message)))
            return _response(200, "application/vnd.amazon.eventstream", frames)
        if request.get("stream"):
            lines = [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message)]
            return _response(200, "text/event-stream", "".join(lines).encode())
        return json_response(200, message)


async def read_request(reader: asyncio.StreamReader) -> HttpRequest | None:
    """None for anything that is not HTTP with a stated length."""
    head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
    first, *lines = head.strip().split("\r\n")
    fields = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in fields}
    words = first.split()
    length = headers.get("content-length", "0")
    if len(words) != 3 or not re.fullmatch("[0-9]{1,10}", length):
        return None
    body = await reader.readexactly(int(length))
    return HttpRequest(unquote(urlsplit(words[1]).path), headers, body)


def json_response(status: int, body: Json) -> bytes:
    """A response of one JSON object."""
    return _response(status, "application/json", json.dumps(body).encode())


def error_response(status: int, message: str) -> bytes:
    """An error in the API's shape. Claude Code decides by its wording how to recover."""
    error = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
    return json_response(status, {"type": "error", "error": error})


def _response(status: int, content_type: str, body: bytes) -> bytes:
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"content-type: {content_type}\r\n"
        f"content-length: {len(body)}\r\n"
        "connection: close\r\n\r\n"
    )
    return head.encode() + body


def _events(message: Json) -> Iterator[Json]:
    ending = {key: value for key, value in message.items() if key.startswith("stop_")}
    yield {"type": "message_start", "message": message | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(message["content"]):
        yield from _block_events(index, block)
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _block_events(index: int, block: Json) -> Iterator[Json]:
    start = dict(block)
    deltas = []
    for key, kind in _DELTAS.items():
        if isinstance(block.get(key), str):
            start[key] = ""
            deltas.append({"type": kind, key: block[key]})
    if "input" in block:
        start["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _bedrock_frame(event: Json) -> bytes:
    """One message of AWS's event stream: lengths, headers and payload, with two checksums."""
    fields = {
        b":event-type": b"chunk",
        b":content-type": b"application/json",
        b":message-type": b"event",
    }
    string_type = 7
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", string_type, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
