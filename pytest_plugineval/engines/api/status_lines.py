"""The system lines with which Claude Code's trace marks a subagent's work. Graders match them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ...transcript import Transcript
from .tools.base import Errand


@dataclass
class TaskLines:
    """Writes the lines of one subagent."""

    transcript: Transcript
    task_id: str
    call_id: str
    errand: Errand
    depth: int
    summary: str = ""
    """What it has reported."""

    def started(self) -> None:
        self.transcript.system(
            "task_started",
            task_id=self.task_id,
            tool_use_id=self.call_id,
            description=self.errand.description,
            subagent_type=self.errand.agent_type,
            is_backgrounded=self.errand.in_background,
            spawn_depth=self.depth,
            task_type="local_agent",
            prompt=self.errand.prompt,
        )

    @contextlib.contextmanager
    def until_it_ends(self) -> Iterator[None]:
        status = "stopped"  # by cancelling, which is no Exception
        try:
            yield
            status = "completed"
        except Exception:
            status = "failed"
            raise
        finally:
            self.transcript.system("task_updated", task_id=self.task_id, patch={"status": status})
            self.transcript.system(
                "task_notification",
                task_id=self.task_id,
                tool_use_id=self.call_id,
                status=status,
                summary=self.summary,
            )
