"""Which skills a run loaded."""

from ..subject.components import find_skill
from ..transcript import ToolCall
from .arm import Arm
from .task import Task


def skills_used(task: Task, arm: Arm, calls: list[ToolCall]) -> list[str]:
    """Each skill once: those that the user called by name, and then the model's, in order.

    A name has no plugin's prefix, unless the skill is a neighbour's.
    """
    known = [skill for plugin in arm.plugins for skill in plugin.skills]
    neighbours = arm.plugins[len(arm.under_test) :]
    foreign = {skill.id for plugin in neighbours for skill in plugin.skills}
    asked = [message.split()[0] for message in task.messages if message.startswith("/")]
    asked += filter(None, [task.handed_skill])
    names = [name for name in asked if find_skill(known, name)]
    for call in calls:
        if call.name == "Skill" and call.result is not None and not call.is_error:
            names.append(str(call.input.get("skill")))

    def shown(name: str) -> str:
        skill = find_skill(known, name)
        full = skill.id if skill else name.strip().removeprefix("/")
        return full if full in foreign else full.split(":", 1)[-1]

    return list(dict.fromkeys(map(shown, names)))
