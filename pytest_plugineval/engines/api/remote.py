"""The `mcp` library's way to a server over HTTP, with a limit on what one message may hold."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2
from mcp.client import sse, streamable_http

from ...processes.child import OUTPUT_LIMIT
from ...text import Json


class _LimitedStream(httpx2.AsyncByteStream):
    """A response's body, which breaks off once it is over the limit."""

    def __init__(self, response: httpx2.Response, on_overflow: Callable[[], None]) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream
        self._on_overflow = on_overflow

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > OUTPUT_LIMIT:
                self._on_overflow()
                raise httpx2.ReadError("the message is too long")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@contextlib.asynccontextmanager
async def remote(config: Json, on_overflow: Callable[[], None]) -> AsyncIterator[Any]:
    """Connects, and yields the streams from the server and to it."""

    async def limit(response: httpx2.Response) -> None:
        # A stream of events may last the whole run, and the library limits each one.
        if not (response.is_success and "event-stream" in response.headers.get("content-type", "")):
            response.stream = _LimitedStream(response, on_overflow)

    def make_client(*_: object, **__: object) -> httpx2.AsyncClient:
        # Uncompressed, so that the bytes counted are the bytes held.
        headers = httpx2.Headers(config.get("headers"))
        headers["accept-encoding"] = "identity"
        return httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [limit]})

    url = config["url"]
    async with contextlib.AsyncExitStack() as stack:
        transport: Any
        if config.get("type") == "sse":
            transport = sse.sse_client(
                url, httpx_client_factory=make_client, max_sse_event_size=OUTPUT_LIMIT
            )
        else:
            http = await stack.enter_async_context(make_client())
            transport = streamable_http.streamable_http_client(
                url, http_client=http, max_sse_event_size=OUTPUT_LIMIT
            )
        yield await stack.enter_async_context(transport)
