"""One run, from its SessionStart hooks to its SessionEnd hooks."""

import contextlib
import re
from collections.abc import AsyncIterator

from ...errors import ToolError
from ...subject.components import Skill, find_skill, model_in
from ...transcript import Transcript, text_block
from ..assignment import Assignment
from . import prompts, skills, subagents
from .conversation import Role, TurnLimit, Unfinished
from .hooks import RunEnded
from .servers import connect_all
from .state import RunState
from .tools.mcp import mock_tools, server_tools


@contextlib.asynccontextmanager
async def open_session(
    assignment: Assignment, transcript: Transcript
) -> AsyncIterator["ApiSession"]:
    """Starts the run's servers and fires its first hooks. Leaving it fires the last."""
    state = RunState(assignment, transcript)
    async with state.background.running():
        state.servers = await connect_all(assignment, state.background)
        mocked = mock_tools(assignment.mocks, transcript.warn)
        for name, tool in (mocked | server_tools(state.servers, transcript.warn)).items():
            if not assignment.workspace.grants.withholds(name):
                state.tools[name] = tool
        session = ApiSession(state)
        await session.begin()
        yield session
        await session.end()


class ApiSession:
    """The main conversation, which is sent one user message at a time."""

    def __init__(self, state: RunState) -> None:
        assignment = state.assignment
        task = assignment.task
        styles = [style for plugin in assignment.plugins for style in plugin.styles][:1]
        role = Role(assignment.model, task.effort, task.max_turns)
        self._state = state
        self._conversation = subagents.open_conversation(
            state, assignment.lead, role, styles=styles, appended=task.append_system_prompt or ""
        )
        self._conversation.messages += task.history or []
        self._ending = "success"

    async def begin(self) -> None:
        source = "resume" if self._state.assignment.task.history else "startup"
        try:
            answers = await self._state.hooks.fire("SessionStart", {"source": source})
        finally:
            self._announce()
        self._conversation.add_context(answers.context)

    async def send(self, message: str) -> bool:
        """Says one thing as the user. Returns whether the conversation can go on."""
        transcript = self._state.transcript
        try:
            await self._submit(message)
        except RunEnded:
            return False
        except TurnLimit:
            transcript.error = f"the run reached max_turns ({self._conversation.role.max_turns})"
            self._ending = "error_max_turns"
            return False
        except Unfinished as reason:
            transcript.error = str(reason)
            return False
        return True

    async def end(self) -> None:
        await self._state.hooks.fire("SessionEnd", {"reason": "other"})
        self._state.transcript.finish(self._ending)

    def _announce(self) -> None:
        state = self._state
        own_skills = prompts.own_skills(state.assignment)
        state.transcript.system(
            "init",
            cwd=str(state.directory.current),
            tools=list(self._conversation.tools),
            mcp_servers=[server.state for server in state.servers],
            model=self._conversation.model,
            agents=[agent.id for agent in state.agents],
            skills=[*dict.fromkeys(skill.id for skill in state.skills), *own_skills],
            plugins=[
                {"name": each.name, "path": str(each.root)} for each in state.assignment.plugins
            ],
        )

    async def _submit(self, message: str) -> None:
        state = self._state
        conversation = self._conversation
        if state.hooks.active:
            state.hooks.log(message)
        answers = await state.hooks.fire("UserPromptSubmit", {"prompt": message})
        objection = answers.block or answers.ends
        if objection:
            state.transcript.system(
                "informational", content=f"A hook stopped the prompt: {objection}"
            )
            raise RunEnded
        conversation.add_context(answers.context)
        conversation.tell(message)
        # A skill's model and effort last for one message.
        conversation.model = state.assignment.model
        conversation.effort = conversation.role.effort

        slash = re.match(r"/(\S+)\s*(.*)", message, re.DOTALL)
        skill = find_skill(state.skills, slash[1], by_user=True) if slash else None
        if slash and skill:
            await self._run_command(skill, slash[2].strip())
        else:
            await conversation.run()

    async def _run_command(self, skill: Skill, arguments: str) -> None:
        """For a message that begins with a skill's name, as in `/review main`."""
        conversation = self._conversation
        try:
            if not skill.user_may_invoke:
                raise ToolError(f"Only the model can invoke {skill.id}.")
            body = await skills.render(conversation, skill, arguments)
            if skills.is_fork(skill):
                report = await subagents.fork(conversation, skill, body, f"fork-{skill.id}")
                self._reply(report)
                conversation.add_context([f"That command has run, and answered:\n{report}"])
                return
        except ToolError as error:
            self._reply(str(error))
            raise RunEnded from None
        skills.take_effect(conversation, skill)
        conversation.model = self._state.models.choose(model_in(skill.front), conversation.model)
        conversation.load_skill(body)
        await conversation.run()

    def _reply(self, said: str) -> None:
        """An answer to the user that no request of the main conversation gave."""
        message = {"role": "assistant", "model": "<synthetic>", "content": [text_block(said)]}
        self._state.transcript.assistant(message)
