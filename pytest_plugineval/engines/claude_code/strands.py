"""Tells a run's clock when Claude Code is at work, which it does not say itself.

The clock stands while some request waits and nothing works. So a tool that runs inside Claude Code,
or in a real server, must count as work while another agent's request is waiting.
"""

import contextlib
import contextvars
from collections.abc import Iterator

from ...clock import Clock
from ...permissions.grants import canonical
from ...text import Json

# An agent that calls one of these may only be waiting for another.
_DELEGATING = {"Agent", "Skill", "TaskOutput"}


class Strands:
    """An agent is at work from a reply that calls tools until it asks again or ends.

    Agents go by Claude Code's ids, and the main one by an empty id.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._at_work: set[str] = set()
        self._asides = 0
        self._strand: contextlib.ExitStack | None = None
        self._context = contextvars.Context()  # so that the strand is no task's own

    def answered(self, agent: str, reply: Json) -> None:
        tools = {canonical(b["name"]) for b in reply["content"] if b["type"] == "tool_use"}
        if tools and not tools & _DELEGATING:
            self._at_work.add(agent)
            self._update()

    def rests(self, agent: str) -> None:
        self._at_work.discard(agent)
        self._update()

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """For what we do on a tool's or a hook's behalf. It works or waits in the agent's place."""
        with self._clock.working():
            self._asides += 1
            self._update()
            try:
                yield
            finally:
                self._asides -= 1
                self._update()

    def close(self) -> None:
        self._at_work.clear()
        self._update()

    def _update(self) -> None:
        is_working = len(self._at_work) > self._asides
        if is_working and not self._strand:
            self._strand = contextlib.ExitStack()
            self._context.run(self._strand.enter_context, self._clock.working())
        elif self._strand and not is_working:
            self._context.run(self._strand.close)
            self._strand = None
