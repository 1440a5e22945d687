"""Everything that the engine itself says to the model."""

import sys
from collections.abc import Sequence
from datetime import date

from ...subject.components import Agent, Skill
from ..assignment import Assignment

LONGEST_SUMMARY = 1536
LISTING_BUDGET = 30_000

SYSTEM = """You are a coding agent at work in a user's project, with the tools that you are given.

- Nobody can answer a question while you work. Where the request leaves room, take the sensible \
reading, say what you assumed, and finish the job.
- Do what was asked and no more. Read a file before you change it, and keep to the project's style.
- When a skill in the list fits the request, load it with the Skill tool before anything else, and \
follow it.
- Make independent tool calls together. If a call is refused, do not look for a way around the \
refusal: do what you can without it, and say what was left undone.
- Text in <context> tags comes from the harness or from the project's hooks, not from a tool.
- Your last message is all that the user reads. Make it complete, direct and truthful."""

EMPTY_REPLY = "Your reply was empty. Go on with the task, or give your answer."
CUT_OFF = "Your reply reached the length limit. Go on from where it stopped, in smaller pieces."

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


def context(text: str) -> str:
    """Marks text as the harness's or a hook's."""
    return f"<context>\n{text}\n</context>"


def surroundings(assignment: Assignment) -> str:
    """Where and when the run takes place."""
    workspace = assignment.workspace
    lines = [f"Working directory: {workspace.folders.work}"]
    lines += [f"You may also read this folder: {folder}" for folder in workspace.add_dirs]
    return "\n".join([*lines, f"Platform: {sys.platform}", f"Date: {date.today()}"])


def skill_listing(skills: Sequence[Skill]) -> str | None:
    """The skills that the model may load; None if there is none."""
    lines = []
    room = LISTING_BUDGET
    for skill in skills:
        if skill.model_may_invoke and skill.summary:
            alias = f"{skill.plugin}:{skill.name}"
            line = f"- {skill.id}" + (f" ({alias})" if skill.name and alias != skill.id else "")
            summary = skill.summary[:LONGEST_SUMMARY]
            room -= len(line) + len(summary)
            lines.append(f"{line}: {summary}" if room >= 0 else line)
    return "\n".join(["Skills that the Skill tool can load:", *lines]) if lines else None


def agent_listing(agents: Sequence[Agent]) -> str:
    """The agents that the model may start."""
    lines = ["Types of agent that the Agent tool can start:"]
    for agent in agents:
        tools = "all" if agent.tools is None else ", ".join(agent.tools)
        less = f", except {', '.join(agent.disallowed_tools)}" if agent.disallowed_tools else ""
        lines.append(f"- {agent.id}: {agent.description} (tools: {tools}{less})")
    return "\n".join(lines)
