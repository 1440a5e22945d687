"""Skill, Agent and TaskStop."""

import asyncio
from typing import Literal

from pydantic import Field

from ....errors import ToolError
from .base import BuiltInCall, Errand, ToolContext, ToolResult


class Skill(BuiltInCall):
    """Loads a skill from the list of skills: instructions for one kind of task, which you then
    follow. Use it as soon as a request fits a skill's description, or names one as /name."""

    skill: str = Field(description="The name as listed")
    args: str | None = None

    async def run(self, context: ToolContext) -> ToolResult:
        return await context.caller.use_skill(self.skill, self.args or "", context.call_id)


class Agent(BuiltInCall):
    """Hands a task to another agent, which sees only the prompt that you give it and answers with
    one report. It works in the background, and its report comes in a later message, unless
    run_in_background is false."""

    description: str = Field(description="The task in a few words")
    prompt: str
    subagent_type: str | None = Field(default=None, description="From the list of agent types")
    model: Literal["sonnet", "opus", "haiku", "fable"] | None = None
    run_in_background: bool = True

    async def run(self, context: ToolContext) -> ToolResult:
        errand = Errand(
            self.description, self.prompt, self.subagent_type, self.model, self.run_in_background
        )
        return await context.caller.delegate(errand, context.call_id)


class TaskStop(BuiltInCall):
    """Stops an agent or a command that is running in the background."""

    task_id: str

    async def run(self, context: ToolContext) -> ToolResult:
        task = context.background.stoppable.get(self.task_id)
        if not task or task is asyncio.current_task() or not task.cancel():
            raise ToolError(f"Nothing named {self.task_id} is running.")
        await asyncio.wait([task])
        return ToolResult(f"Stopped {self.task_id}")
