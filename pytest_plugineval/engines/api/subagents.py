"""Opens conversations, and lets one hand work to a skill or to a subagent's."""

import contextlib
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...errors import ToolError
from ...permissions.grants import Rule, names_tool
from ...subject.components import Agent, Skill, find_skill, text
from ...subject.plugin import fill
from . import prompts, skills
from .conversation import Conversation, Role, TurnLimit, Unfinished
from .hooks import RunEnded
from .state import RunState
from .tools.base import Errand, Refused, ToolResult

MAX_DEPTH = 3
MAX_TURNS = 200


def open_conversation(
    state: RunState, agent: Agent | None, system: list[str], role: Role
) -> Conversation:
    """With the agent's prompt and tools, and told of the skills, agents and servers."""
    prompt = prompts.SYSTEM
    tools = state.tools
    if agent:
        prompt = agent.prompt
        tools = {name: tool for name, tool in tools.items() if _may_use(agent, name)}
    if agent and agent.plugin:
        prompt = fill(prompt, state.assignment.variables(agent.plugin, for_model=True))
    conversation = Conversation(state, [prompt, *system], tools, role, ConversationCaller)
    conversation.add_context(_briefing(state, tools))
    return conversation


def _briefing(state: RunState, tools: Container[str]) -> Iterator[str]:
    listing = prompts.skill_listing(state.skills) if "Skill" in tools else None
    if listing:
        yield listing
    if "Agent" in tools:
        yield prompts.agent_listing(state.agents)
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
        skill = find_skill(conversation.state.skills, name)
        if not skill:
            raise Refused(f"There is no skill named {name}.")
        if not skill.model_may_invoke:
            raise Refused(f"Only the user can invoke {skill.id}.")
        if skill.has_powers and not conversation.state.workspace.grants.lists("Skill"):
            raise Refused(f"{skill.id} sets tools or hooks, so the case must list Skill to use it.")
        body = await skills.render(conversation, skill, arguments)
        response = {"success": True, "commandName": skill.id}
        if skills.is_fork(skill):
            return ToolResult(await fork(conversation, skill, body, call_id), response)
        skills.take_effect(conversation, skill)
        return ToolResult(f"Loaded {skill.id}", response, follow_up=body)

    async def delegate(self, errand: Errand, call_id: str) -> ToolResult:
        parent = self.conversation
        agent = _find_agent(parent, errand.agent_type)
        inner = _open_subagent(parent, agent, call_id, errand.model)
        if not errand.in_background:
            return ToolResult(await _work(inner, agent, errand.prompt))
        name = inner.role.identity["agent_id"]

        async def work_and_report() -> None:
            try:
                report = await _work(inner, agent, errand.prompt)
            except RunEnded:
                report = f"{inner.last_text}\n\nA hook stopped the agent."
            parent.news.append(f"{name} ({errand.description}) has finished. Its report:\n{report}")

        task = parent.state.background.start(work_and_report())
        parent.state.background.stoppable[name] = task
        parent.working.add(task)
        return ToolResult(f"{name} is at work. Its report will come in a later message.")


async def fork(parent: Conversation, skill: Skill, body: str, call_id: str) -> str:
    """Runs a skill with `context: fork` in a subagent, and returns its report."""
    name = text(skill.front, "agent")
    ids = [agent.id for agent in parent.state.agents]
    known = next((each for each in (name, f"{skill.plugin}:{name}") if each in ids), None)
    agent = _find_agent(parent, known)
    conversation = _open_subagent(parent, agent, call_id, text(skill.front, "model"))
    skills.take_effect(conversation, skill)
    return await _work(conversation, agent, body)


def _find_agent(parent: Conversation, name: str | None) -> Agent:
    agents = {agent.id: agent for agent in parent.state.agents}
    name = name or "general-purpose"
    alike = (agent for agent in agents.values() if agent.id.lower() == name.lower())
    agent = agents.get(name) or next(alike, None)
    if not agent:
        raise ToolError(f"There is no agent type {name}. Choose from: {', '.join(agents)}.")
    if parent.role.depth >= MAX_DEPTH:
        raise ToolError("Agents are nested too deeply. Do this task yourself.")
    return agent


def _open_subagent(
    parent: Conversation, agent: Agent, call_id: str, model: str | None
) -> Conversation:
    state = parent.state
    role = Role(
        model=state.models.choose(model or agent.model, parent.model),
        effort=agent.effort or parent.role.effort,
        max_turns=agent.max_turns or MAX_TURNS,
        speaker=state.models.speaker(agent.id),
        parent_call=call_id,
        identity={"agent_id": f"agent-{state.background.next_id()}", "agent_type": agent.id},
        depth=parent.role.depth + 1,
    )
    return open_conversation(state, agent, [prompts.surroundings(state.assignment)], role)


async def _work(conversation: Conversation, agent: Agent, prompt: str) -> str:
    """The subagent's report."""
    answers = await conversation.state.hooks.fire("SubagentStart", conversation.role.identity)
    conversation.add_context(answers.context)
    await _preload_skills(conversation, agent)
    conversation.tell(prompt if prompt.strip() else "(no task was given)")
    try:
        return await conversation.run() or "The agent gave no report."
    except TurnLimit:
        return f"{conversation.last_text}\n\nThe agent was stopped at its limit of turns.".strip()
    except Unfinished as reason:
        return f"{conversation.last_text}\n\nThe agent did not finish: {reason}.".strip()
    finally:
        for task in conversation.working:
            task.cancel()


async def _preload_skills(conversation: Conversation, agent: Agent) -> None:
    known = conversation.state.skills
    for name in agent.skills:
        skill = find_skill(known, f"{agent.plugin}:{name}") or find_skill(known, name)
        if skill:
            with contextlib.suppress(ToolError):
                conversation.tell(await skills.render(conversation, skill, ""))
