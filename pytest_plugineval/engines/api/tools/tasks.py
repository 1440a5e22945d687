"""TaskCreate, TaskGet, TaskList and TaskUpdate."""

from typing import Any, Literal

from pydantic import Field

from ....text import Json
from .base import BuiltInCall, ToolContext, ToolResult


def _find(context: ToolContext, task_id: str) -> Json | None:
    task = context.todo.get(task_id)
    return task if task and task["status"] != "deleted" else None


def _line(context: ToolContext, task_id: str) -> str:
    """A task as it is listed."""
    task = context.todo[task_id]
    line = f"#{task_id} [{task['status']}] {task['subject']}"
    if task.get("owner"):
        line += f" ({task['owner']})"
    blockers = [other for other in task["blockedBy"] if _is_open(context, other)]
    if blockers:
        line += f" [waits for #{', #'.join(blockers)}]"
    return line


def _is_open(context: ToolContext, task_id: str) -> bool:
    task = _find(context, task_id)
    return task is not None and task["status"] != "completed"


class TaskCreate(BuiltInCall):
    """Adds a task to your list, to keep track of work that has several steps."""

    subject: str
    description: str
    active_form: str | None = Field(default=None, alias="activeForm")
    metadata: dict[str, Any] | None = None

    async def run(self, context: ToolContext) -> ToolResult:
        task_id = str(len(context.todo) + 1)
        context.todo[task_id] = self.model_dump() | {"status": "pending", "blockedBy": []}
        return ToolResult(f"Added task #{task_id}: {self.subject}")


class TaskGet(BuiltInCall):
    """Shows one task in full."""

    task_id: str = Field(alias="taskId")

    async def run(self, context: ToolContext) -> ToolResult:
        task = _find(context, self.task_id)
        if not task:
            return ToolResult(f"There is no task #{self.task_id}.")
        return ToolResult(f"{_line(context, self.task_id)}\n{task['description']}")


class TaskList(BuiltInCall):
    """Lists your tasks with their status."""

    async def run(self, context: ToolContext) -> ToolResult:
        lines = [_line(context, task_id) for task_id in context.todo if _find(context, task_id)]
        return ToolResult("\n".join(lines) or "There are no tasks.")


class TaskUpdate(BuiltInCall):
    """Changes a task. Mark it in_progress when you begin and completed when it is done."""

    task_id: str = Field(alias="taskId")
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    subject: str | None = None
    description: str | None = None
    owner: str | None = None
    active_form: str | None = Field(default=None, alias="activeForm")
    metadata: dict[str, Any] | None = None
    blocks: list[str] | None = Field(default=None, alias="addBlocks")
    blocked_by: list[str] | None = Field(default=None, alias="addBlockedBy")

    async def run(self, context: ToolContext) -> ToolResult:
        task = _find(context, self.task_id)
        if not task:
            return ToolResult(f"There is no task #{self.task_id}.")
        task |= self.model_dump(exclude_none=True, exclude={"task_id", "blocks", "blocked_by"})
        task["blockedBy"] += self.blocked_by or []
        for other in filter(None, (_find(context, each) for each in self.blocks or [])):
            other["blockedBy"].append(self.task_id)
        return ToolResult(f"Updated task #{self.task_id}")
