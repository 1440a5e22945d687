"""How the parts of a run reach a model."""

from collections import Counter

from ...llm.models import resolve
from ..assignment import Assignment


class ModelAccess:
    """The run's client, for subagents, hooks and tools that make requests of their own."""

    def __init__(self, assignment: Assignment) -> None:
        self.client = assignment.client
        self.helper_model = assignment.helper_model
        self._environ = assignment.workspace.environ
        self._speakers: Counter[str] = Counter()

    def speaker(self, name: str) -> str:
        """Tells the second agent or hook of a kind from the first, in a recording."""
        self._speakers[name] += 1
        count = self._speakers[name]
        return name if count == 1 else f"{name} {count}"

    def choose(self, named: str | None, inherited: str) -> str:
        """The id of the model that a skill, agent or hook names, or else the inherited one."""
        if named and named != "inherit":
            return resolve(named, self._environ)
        return inherited

    async def ask_helper(self, asker: str, system: str, text: str, model: str | None = None) -> str:
        """One question to the small model, or to another that is named."""
        chosen = self.choose(model, self.helper_model)
        return await self.client.ask(self.speaker(asker), chosen, system, text)
