"""Everything that the engine itself says to the model."""

import sys
from collections.abc import Sequence
from datetime import date

from ...runs.skill_list import OWN_SKILLS, list_skills
from ...runs.task import Task
from ...subject.components import Agent
from ..assignment import Assignment

_SYSTEM = """You are a coding agent at work in a user's project, with the tools that you are given.

- {questions}
- Do what was asked and no more. Read a file before you change it, and keep to the project's style.
- When a skill in the list fits the request, load it with the Skill tool before anything else, and \
follow it.
- Make independent tool calls together. If a call is refused, do not look for a way around the \
refusal: do what you can without it, and say what was left undone.
- Text in <context> tags comes from the harness or from the project's hooks, not from a tool.
- Your last message is all that the user reads. Make it complete, direct and truthful."""
_ASSUME = (
    "Where the request leaves room, take the sensible reading, say what you assumed, and finish "
    "the job."
)
_ALONE = f"Nobody can answer a question while you work. {_ASSUME}"
_ACCOMPANIED = (
    "The user reads each of your replies and can write back. Ask for what only they can tell you, "
    "or when your instructions say to; otherwise finish the job."
)

EMPTY_REPLY = "Your reply was empty. Go on with the task, or give your answer."
CUT_OFF = "Your reply reached the length limit. Go on from where it stopped, in smaller pieces."
OWN_SKILL = "The text of this skill is not available here. Do the task as well as you can without."
LOADED_BEFORE = "Skill /{} is already loaded above, so follow it from there."

_REPORT = "Your last message is all that the agent who sent you will see, so make it a full report."
_NO_CHANGES = ("Write", "Edit", "NotebookEdit", "Agent")
BUILT_IN_AGENTS = [
    Agent(
        "general-purpose",
        "Carries out a task of several steps by itself.",
        f"You carry out one task for another agent. {_REPORT}",
    ),
    Agent(
        "Explore",
        "Searches the project and reports what it finds; changes nothing.",
        f"You search a project for another agent, and change nothing in it. {_REPORT}",
        disallowed_tools=_NO_CHANGES,
    ),
    Agent(
        "Plan",
        "Studies the project and proposes the steps of a change; changes nothing.",
        f"You study a project and plan a change to it, without making the change. {_REPORT}",
        disallowed_tools=_NO_CHANGES,
    ),
]


def system(task: Task) -> str:
    """The main agent's prompt. A follow-up, though written in advance, may be an answer too."""
    return _SYSTEM.format(questions=_ACCOMPANIED if task.user or task.follow_ups else _ALONE)


def context(text: str) -> str:
    """Marks text as the harness's or a hook's."""
    return f"<context>\n{text}\n</context>"


def surroundings(assignment: Assignment) -> str:
    """Where and when the run takes place."""
    workspace = assignment.workspace
    lines = [f"Working directory: {workspace.folders.work}"]
    lines += [f"You may also read this folder: {folder}" for folder in workspace.add_dirs]
    return "\n".join([*lines, f"Platform: {sys.platform}", f"Date: {date.today()}"])


def skill_listing(assignment: Assignment, model: str) -> str:
    """The skills that the model may load; empty if there is none."""
    lines = list_skills(assignment.skills, model).lines
    lines += [f"- {name}: {summary}" for name, summary in own_skills(assignment).items()]
    return "\n".join(["Skills that the Skill tool can load:", *lines]) if lines else ""


def own_skills(assignment: Assignment) -> dict[str, str]:
    """Those of Claude Code's skills that compete in this run. A project's hides its namesake."""
    if not assignment.task.lists_own_skills:
        return {}
    taken = {skill.id for skill in assignment.skills}
    return {name: summary for name, summary in OWN_SKILLS.items() if name not in taken}


def agent_listing(agents: Sequence[Agent]) -> str:
    """The agents that the model may start."""
    lines = ["Types of agent that the Agent tool can start:"]
    for agent in agents:
        tools = ", ".join(agent.tools or ["all"])
        description = agent.description or f"An agent of the plugin {agent.plugin}."
        less = f", except {', '.join(agent.disallowed_tools)}" if agent.disallowed_tools else ""
        lines.append(f"- {agent.id}: {description} (tools: {tools}{less})")
    return "\n".join(lines)
