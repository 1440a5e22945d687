"""Keeps a run's clock going while a real MCP server works, which only Claude Code sees."""

import asyncio

from ...clock import Clock
from ...text import Json
from ...transcript import blocks


class ServerCalls:
    """Each call is a strand of the run, from when it is allowed until its result is reported."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._strands: dict[str, asyncio.Task[None]] = {}

    def begin(self, tool_use_id: str) -> None:
        self._strands[tool_use_id] = asyncio.create_task(self._work())

    def hear(self, user_message: Json) -> None:
        for block in blocks(user_message["message"]["content"]):
            strand = self._strands.pop(block.get("tool_use_id", ""), None)
            if strand:
                strand.cancel()

    def close(self) -> None:
        for strand in self._strands.values():
            strand.cancel()

    async def _work(self) -> None:
        with self._clock.working():
            await asyncio.Event().wait()
