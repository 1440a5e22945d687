"""Opens conversations, and lets one hand work to a skill or to a subagent's."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...errors import ToolError, UnknownModel
from ...parsing.validation import near_miss
from ...permissions.grants import Rule, names_tool
from ...runs.user import ASK_TOOL
from ...subject.components import Agent, Skill, find_skill, model_in, text
from ...subject.plugin import fill
from ...transcript import blocks
from . import prompts, skills
from .conversation import Conversation, Role, TurnLimit, Unfinished
from .hooks import RunEnded
from .state import RunState
from .status_lines import TaskLines
from .tools.base import Errand, Refused, ToolResult

MAX_DEPTH = 3
MAX_TURNS = 200


def open_conversation(
    state: RunState,
    agent: Agent | None,
    role: Role,
    *,
    styles: Sequence[str] = (),
    appended: str = "",
) -> Conversation:
    """With the agent's prompt and tools, and told of the skills, agents and servers."""
    prompt = prompts.system(state.assignment.task)
    tools = state.tools
    if role.parent_call:  # as in Claude Code, only the main agent can ask the user
        tools = {name: tool for name, tool in tools.items() if name != ASK_TOOL}
    if agent:
        prompt = agent.prompt
        tools = {name: tool for name, tool in tools.items() if _may_use(agent, name)}
    if agent and agent.plugin:
        prompt = fill(prompt, state.assignment.variables(agent.plugin, for_model=True))
    # The first block is the same in every run of an arm, so they all read it from the cache.
    shared = [prompt, *styles]
    if "Skill" in tools:
        shared.append(prompts.skill_listing(state.assignment, role.model))
    if "Agent" in tools:
        shared.append(prompts.agent_listing(state.agents))
    system = ["\n\n".join(filter(None, shared)), prompts.surroundings(state.assignment), appended]
    conversation = Conversation(state, system, tools, role, ConversationCaller)
    conversation.brief(_briefing(state))
    return conversation


def _briefing(state: RunState) -> Iterator[str]:
    for server in state.servers:
        if server.instructions:
            yield f"About {server.name}:\n{server.instructions}"
    instructions = state.assignment.task.instructions
    if instructions:
        yield f"The project's instructions, from its CLAUDE.md:\n\n{instructions}"


def _may_use(agent: Agent, tool: str) -> bool:
    def is_among(rules: Iterable[str]) -> bool:
        return any(names_tool(Rule.parse(rule).tool, tool) for rule in rules)

    return (agent.tools is None or is_among(agent.tools)) and not is_among(agent.disallowed_tools)


@dataclass(frozen=True)
class ConversationCaller:
    """A conversation as the tools that it calls see it."""

    conversation: Conversation

    @property
    def model(self) -> str:
        return self.conversation.model

    @property
    def denials(self) -> Sequence[Rule]:
        return self.conversation.denials

    def tell(self, text: str) -> None:
        self.conversation.tell(text)

    async def use_skill(self, name: str, arguments: str, call_id: str) -> ToolResult:
        conversation = self.conversation
        state = conversation.state
        name = name.strip().removeprefix("/")
        launched = f"Launching skill: {name}"
        response = {"success": True, "commandName": name}
        if name in prompts.own_skills(state.assignment):
            return ToolResult(launched, response, follow_up=prompts.OWN_SKILL)
        skill = _skill_for_model(state, name)
        body = await skills.render(conversation, skill, arguments)
        if skills.is_fork(skill):
            report = await fork(conversation, skill, body, call_id)
            result = f'Skill "{name}" completed (forked execution).\n\nResult:\n{report}'
            return ToolResult(result, response | {"status": "forked"})
        skills.take_effect(conversation, skill)
        said = (block for each in conversation.messages for block in blocks(each["content"]))
        if any(block.get("text") == body for block in said):
            body = prompts.LOADED_BEFORE.format(name)
        return ToolResult(launched, response, follow_up=body)

    async def delegate(self, errand: Errand, call_id: str) -> ToolResult:
        parent = self.conversation
        if _find_agent(parent, errand.agent_type).always_in_background:
            errand = replace(errand, in_background=True)
        subagent = _Subagent(parent, errand, call_id)
        if not errand.in_background:
            report = await subagent.work()
            response = {
                "status": "completed",
                "prompt": errand.prompt,
                "agentId": subagent.name,
                "agentType": subagent.agent.id,
                "content": blocks(report),
            }
            return ToolResult(report, response)

        async def work_and_report() -> None:
            try:
                with parent.state.workspace.clock.working():
                    report = await subagent.work()
            except RunEnded:
                report = f"{subagent.conversation.last_text}\n\nA hook stopped the agent."
            except ToolError as error:
                report = str(error)
            title = f"{subagent.name} ({errand.description})"
            parent.news.append(f"{title} has finished. Its report:\n{report}")

        task = parent.state.background.start(work_and_report())
        parent.state.background.stoppable[subagent.name] = task
        parent.working.add(task)
        return ToolResult(
            f"Async agent launched successfully.\n{subagent.name} is at work. "
            "Its report will come in a later message.",
            {"status": "async_launched", "prompt": errand.prompt, "agentId": subagent.name},
        )


def _skill_for_model(state: RunState, name: str) -> Skill:
    """The refusals begin with Claude Code's words, which trace graders match."""
    skill = find_skill(state.skills, name)
    if not skill:
        ids = [each.id for each in state.skills if each.model_may_invoke]
        meant = next((each for each in ids if each.endswith(f":{name}")), near_miss(name, ids))
        hint = f". Did you mean {meant}?" if meant else ""
        raise Refused(f"<tool_use_error>Unknown skill: {name}{hint}</tool_use_error>")
    if not skill.model_may_invoke:
        raise Refused(
            f"<tool_use_error>Skill {name} cannot be used with Skill tool due to "
            "disable-model-invocation. Only the user can invoke it.</tool_use_error>"
        )
    if skill.has_powers and not state.workspace.grants.lists("Skill"):
        raise Refused(f"{skill.id} sets tools or hooks, so the case must list Skill to use it.")
    return skill


async def fork(parent: Conversation, skill: Skill, body: str, call_id: str) -> str:
    """Runs a skill with `context: fork` in a subagent, and returns its report."""
    name = text(skill.front, "agent")
    ids = [agent.id for agent in parent.state.agents]
    known = next((each for each in (name, f"{skill.plugin}:{name}") if each in ids), None)
    errand = Errand(f"/{skill.id}", body, known, model_in(skill.front), in_background=False)
    subagent = _Subagent(parent, errand, call_id)
    skills.take_effect(subagent.conversation, skill)
    return await subagent.work()


class _Subagent:
    """A subagent with its errand. Raises ToolError if it cannot be started."""

    def __init__(self, parent: Conversation, errand: Errand, call_id: str) -> None:
        state = parent.state
        agent = _find_agent(parent, errand.agent_type)
        self.agent = agent
        self.name = f"agent-{state.background.next_id()}"
        role = Role(
            model=state.models.choose(errand.model or agent.model, parent.model),
            effort=agent.effort or parent.effort,
            max_turns=agent.max_turns or MAX_TURNS,
            speaker=state.models.speaker(agent.id),
            parent_call=call_id,
            identity={"agent_id": self.name, "agent_type": agent.id},
            depth=parent.role.depth + 1,
        )
        self.conversation = open_conversation(state, agent, role)
        if agent.tools and not self.conversation.tools:
            wanted = ", ".join(agent.tools)
            raise ToolError(
                f"{agent.id} is not started: this run has none of its tools ({wanted})."
            )
        self._prompt = errand.prompt if errand.prompt.strip() else "(no task was given)"
        errand = replace(errand, agent_type=agent.id)
        self._lines = TaskLines(state.transcript, self.name, call_id, errand, role.depth)
        self._lines.started()

    async def work(self) -> str:
        """Its report."""
        with self._lines.until_it_ends():
            self._lines.summary = await self._converse()
        return self._lines.summary

    async def _converse(self) -> str:
        conversation = self.conversation
        answers = await conversation.state.hooks.fire("SubagentStart", conversation.role.identity)
        conversation.add_context(answers.context)
        await _preload_skills(conversation, self.agent)
        conversation.tell(self._prompt, traced=True)
        try:
            return await conversation.run() or "The agent gave no report."
        except TurnLimit:
            ending = "The agent was stopped at its limit of turns."
        except Unfinished as reason:
            ending = f"The agent did not finish: {reason}."
        except UnknownModel:
            if conversation.model == conversation.state.assignment.model:
                raise  # the run's own model is not the plugin's choice
            problem = (
                f"{self.agent.id} failed: its model {conversation.model} is retired or unknown"
            )
            conversation.state.transcript.warn(f"{problem}; name an alias such as `sonnet`")
            raise ToolError(f"{problem}.") from None
        finally:
            for task in conversation.working:
                task.cancel()
        return f"{conversation.last_text}\n\n{ending}".strip()


def _find_agent(parent: Conversation, name: str | None) -> Agent:
    agents = {agent.id: agent for agent in parent.state.agents}
    name = name or "general-purpose"
    alike = (agent for agent in agents.values() if agent.id.lower() == name.lower())
    agent = agents.get(name) or next(alike, None)
    if not agent:
        raise ToolError(f"Agent type '{name}' not found. Available agents: {', '.join(agents)}")
    if parent.role.depth >= MAX_DEPTH:
        raise ToolError("Agents are nested too deeply. Do this task yourself.")
    return agent


async def _preload_skills(conversation: Conversation, agent: Agent) -> None:
    known = conversation.state.skills
    for name in agent.skills:
        skill = find_skill(known, f"{agent.plugin}:{name}") or find_skill(known, name)
        if skill:
            with contextlib.suppress(ToolError):
                conversation.load_skill(await skills.render(conversation, skill, ""))
