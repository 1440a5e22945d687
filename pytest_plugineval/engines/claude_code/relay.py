"""Stands in for the API, so that each request of Claude Code's goes through our own client.

Claude Code is given the relay's address and a token that works nowhere else. So it holds no
credentials, and it sees no throttling, outage or broken stream: a reply is handed over whole.
"""

import asyncio
import contextlib
import hmac
import json
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import ApiError
from ...text import Json
from . import wire
from .listener import Fail, HungUp, listening, while_connected

# These describe the connection to the relay, and not the request.
_LOCAL_HEADERS = re.compile(
    r"host|connection|keep-alive|content-.*|accept.*|authorization|(x-)?api-key|x-stainless-timeout"
)


class Address(NamedTuple):
    """Where a relay listens, and what it takes for credentials."""

    url: str
    token: str


@dataclass(frozen=True)
class Asked:
    """One request, and what Claude Code's headers for gateways say of it."""

    request: Json
    """For the Messages API, with Claude Code's headers as `extra_headers`."""
    kind: str
    """`main`, `subagent`, `compaction`, `auxiliary` and so on."""
    agent: str
    """The subagent's id, if one is asking."""

    @property
    def is_errand(self) -> bool:
        """Whether a hook or a tool is asking. Claude Code goes on quietly when such a one fails."""
        if self.request.get("max_tokens") == 1:  # it only wants the count of the prompt's tokens
            return False
        return self.kind == "auxiliary" or (self.kind == "subagent" and not self.agent)


class HandedBack(Exception):
    """The API refused a request for a reason that Claude Code may know how to mend."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


@dataclass(frozen=True)
class Relay:
    """The API, as one Claude Code process sees it."""

    answer: Callable[[Asked], Coroutine[Any, Any, Json]]
    """Gives the reply, or raises HandedBack."""
    count_tokens: Callable[[Json], Awaitable[Json | None]]
    fail: Fail
    """Is told of any other error, and must stop the process."""

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Address]:
        """Leaving the context cancels the requests in flight, and waits until they are billed."""
        token = secrets.token_hex(16)

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            http = await wire.read_request(reader)
            if not http:
                return
            if hmac.compare_digest(http.token.encode(), token.encode()):
                writer.write(await self._respond(http, reader))
            else:
                writer.write(wire.error_response(401, "this is not the run's token"))
            await writer.drain()

        async with listening(serve, self.fail) as port:
            yield Address(f"http://127.0.0.1:{port}", token)

    async def _respond(self, http: wire.HttpRequest, reader: asyncio.StreamReader) -> bytes:
        headers = {k: v for k, v in http.headers.items() if not _LOCAL_HEADERS.fullmatch(k)}
        if http.counts_tokens:
            count = await self.count_tokens(json.loads(http.body) | {"extra_headers": headers})
            if count:
                return wire.json_response(200, count)
        request = http.message_request()
        if request is None:
            return wire.error_response(404, "only messages are relayed")
        asked = Asked(
            request | {"extra_headers": headers},
            kind=headers.get("x-claude-code-request-class", ""),
            agent=headers.get("x-claude-code-agent-id", ""),
        )
        try:
            return http.reply(request, await while_connected(self.answer(asked), reader))
        except HandedBack as refusal:
            return wire.error_response(refusal.status, str(refusal))
        except HungUp:
            if asked.is_errand:
                raise ApiError("a hook or a tool timed out while it waited for the model") from None
            raise
