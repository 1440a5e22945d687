"""Answers one run's calls to mocked tools, for either engine."""

import asyncio
from collections.abc import Sequence

from ..clock import timestamp
from ..errors import SetupError, ToolError
from ..llm.run_client import RunClient
from ..processes.javascript import JavaScript
from ..processes.pool import WorkerFailed
from ..text import Json, compact
from ..transcript import Transcript
from .files import Mock
from .recordings import find_recording, recording_path
from .template import substitute

CALLS_PER_TURN = 4

_ROLE = """You stand in for one tool of an MCP server in a test. Follow the instructions below, \
keep consistent with the earlier calls, and reply with the tool's output alone, with no remark or \
fence around it. To make the call fail, reply `ERROR: ` and the error's text."""


class MockAbort(Exception):
    """A call broke a mock's guard, which ends the run with a score of 0."""

    def __init__(self, mock: Mock, reason: str) -> None:
        super().__init__(reason)
        self.details = {"server": mock.server, "tool": mock.tool, "reason": reason}


class Responder:
    """One run's mocks. It remembers the calls that a model has answered."""

    def __init__(
        self,
        mocks: Sequence[Mock],
        client: RunClient,
        javascript: JavaScript,
        *,
        model: str,
        max_turns: int,
        recorded_model: str | None,
    ) -> None:
        self.mocks = {mock.name: mock for mock in mocks}
        self.recordings: dict[str, Json] = {}
        self._client = client
        self._javascript = javascript
        self._model = model
        self._recorded_model = recorded_model
        self._allowance = CALLS_PER_TURN * max_turns
        self._earlier: list[Json] = []
        self._one_at_a_time = asyncio.Lock()
        self._hits = 0

    async def answer(self, name: str, given: Json) -> str:
        """Raises ToolError for an error that the model should see, or MockAbort."""
        mock = self.mocks[name]
        try:
            for guard in mock.guards:
                reason = await guard.violation(given, self._javascript)
                if reason:
                    raise MockAbort(mock, f"{reason} ({mock.path})")
        except WorkerFailed as error:
            raise SetupError(f"{mock.path}: {error}") from None
        output = substitute(mock.body, given, mock.path.parent)
        failed = mock.form.error
        if mock.form.type == "agent":
            async with self._one_at_a_time:
                output, failed = await self._play(mock, given, output)
        if failed:
            raise ToolError(output)
        return output

    def call_log(self, transcript: Transcript) -> list[Json] | None:
        """Each mocked call with what the model received, a hook's refusal included."""
        if not self.mocks:
            return None
        return [
            {"tool": call.name, "input": call.input, "output": call.result or ""}
            | ({"isError": True, "verdict": "tool_error"} if call.is_error else {"verdict": "ok"})
            for call in transcript.tool_calls
            if call.name in self.mocks
        ]

    def summary(self, transcript: Transcript) -> Json | None:
        """The document's `mocks`."""
        log = self.call_log(transcript)
        if log is None:
            return None
        servers: dict[str, Json] = {}
        for mock in self.mocks.values():
            kind = "shadow" if mock.declared else "standalone"
            server = servers.setdefault(mock.full_server, {"server": mock.server, "kind": kind})
            server.setdefault("tools", []).append({"tool": mock.tool, "responder": mock.form.type})
        prefixes = tuple(f"mcp__{server}__" for server in servers)
        called = [call.name for call in transcript.tool_calls if call.name.startswith(prefixes)]
        return {
            "servers": list(servers.values()),
            "warnings": [
                f"{mock.server}: _tools.json does not describe {mock.tool}, so the model must guess"
                for mock in self.mocks.values()
                if not mock.description
            ],
            "calls": {
                "total": len(log),
                "errors": sum("isError" in call for call in log),
                "unmocked": sorted(set(called) - set(self.mocks)),
                "costUsd": self._client.meter.cost("mock"),
                "replay": {"hits": self._hits, "misses": len(self._earlier) - self._hits},
            },
        }

    async def _play(self, mock: Mock, given: Json, body: str) -> tuple[str, bool]:
        if len(self._earlier) >= self._allowance:
            raise MockAbort(mock, f"agent mocks were called over {self._allowance} times")
        path = recording_path(mock, given, body, self._earlier)
        recording = find_recording(path)
        if recording:
            self._hits += 1
        else:
            output, verdict = await self._ask(mock, given, body)
            recording = {
                "input": given,
                "output": output,
                "verdict": verdict,
                "recordedAt": timestamp(),
                "model": self._recorded_model,
            }
            self.recordings[str(path)] = recording
        answer = {key: recording[key] for key in ("output", "verdict")}
        self._earlier.append({"server": mock.server, "tool": mock.tool, "input": given} | answer)
        return recording["output"], recording["verdict"] != "ok"

    async def _ask(self, mock: Mock, given: Json, body: str) -> tuple[str, str]:
        system = f"{_ROLE}\n\n<instructions>\n{body}\n</instructions>"
        if mock.form.abort_when:
            system += f"\n\nReply `ABORT: ` and the reason only if: {mock.form.abort_when}"
        call = compact({"server": mock.server, "tool": mock.tool, "input": given})
        earlier = "\n".join(map(compact, self._earlier)) or "(none)"
        question = f"Earlier calls:\n{earlier}\n\nThe call to answer:\n{call}"
        answer = await self._client.ask("mock", self._model, system, question)
        word, colon, rest = answer.lstrip().partition(":")
        if colon and word == "ABORT" and mock.form.abort_when:
            raise MockAbort(mock, rest.strip())
        if colon and word in ("ABORT", "ERROR"):
            return rest.strip(), "tool_error"
        return answer, "ok"
