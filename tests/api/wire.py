"""Replies as HTTP responses, server-sent events and Bedrock's frames."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator

from tests.api.request import Json

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
END_OF_STREAM = b"0\r\n\r\n"


def head(status: int, headers: Json) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
    return f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode()


def response(status: int, body: Json, headers: Json | None = None) -> bytes:
    data = json.dumps(body).encode()
    about = {"content-type": "application/json", "content-length": len(data)}
    return head(status, about | (headers or {})) + data


def error(
    status: int, message: str, headers: Json | None = None, details: Json | None = None
) -> bytes:
    detail: Json = {"type": ERROR_TYPES.get(status, "api_error"), "message": message}
    if details:
        detail["details"] = details
    return response(status, {"type": "error", "error": detail, "message": message}, headers)


def stream_head(is_bedrock: bool, headers: Json) -> bytes:
    kind = "application/vnd.amazon.eventstream" if is_bedrock else "text/event-stream"
    return head(200, {"content-type": kind, "transfer-encoding": "chunked"} | headers)


def chunk(event: Json, is_bedrock: bool) -> bytes:
    if not is_bedrock:
        data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
    elif event["type"] == "ping":
        return b""
    else:
        data = bedrock_frame(event)
    return b"%x\r\n%s\r\n" % (len(data), data)


def bedrock_frame(event: Json) -> bytes:
    names = {
        b":event-type": b"chunk",
        b":content-type": b"application/json",
        b":message-type": b"event",
    }
    heads = b"".join(
        bytes([len(key)]) + key + b"\x07" + struct.pack(">H", len(value)) + value
        for key, value in names.items()
    )
    data = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(heads) + len(data), len(heads))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + heads + data
    return frame + struct.pack(">I", zlib.crc32(frame))


def block_events(index: int, block: Json) -> Iterator[Json]:
    block = dict(block)
    deltas = []
    if block["type"] == "text" and block["text"]:
        deltas = [{"type": "text_delta", "text": block["text"]}]
        block["text"] = ""
    elif block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": ""}]
        if block["signature"]:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        block["signature"] = ""
    elif block["type"].endswith("tool_use"):
        text = block.pop("partial", None) or (json.dumps(block["input"]) if block["input"] else "")
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in ("", text[:5], text[5:])]
        block |= {"input": {}, "caller": {"type": "direct"}}
    yield {"type": "content_block_start", "index": index, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def events(message: Json) -> Iterator[Json]:
    """Output tokens and searches are counted only at the stream's end."""
    usage = message["usage"]
    early = {key: count for key, count in usage.items() if key != "server_tool_use"}
    opening = {"content": [], "stop_reason": None, "stop_details": None}
    opening["usage"] = early | {"output_tokens": 2}
    yield {"type": "message_start", "message": message | opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        yield from block_events(index, block)
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details")}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
