"""NotebookEdit."""

import json
from typing import Literal

from pydantic import Field

from ....errors import ToolError
from ....jsontext import parse_received
from ....text import Json
from .base import BuiltInCall, ToolContext, ToolResult
from .files import contents, save, writable


class NotebookEdit(BuiltInCall):
    """Replaces, inserts or deletes one cell of a Jupyter notebook. A new cell goes after cell_id,
    or first without one."""

    notebook_path: str
    new_source: str
    cell_id: str | None = Field(default=None, description="A cell's id, or cell-N counting from 0")
    cell_type: Literal["code", "markdown"] | None = None
    edit_mode: Literal["replace", "insert", "delete"] = "replace"

    async def run(self, context: ToolContext) -> ToolResult:
        path = writable(context, self.notebook_path)
        try:
            notebook = parse_received(contents(path).decode("utf-8-sig"))
            has_ids = (notebook.get("nbformat", 4), notebook.get("nbformat_minor", 0)) >= (4, 5)
            self._edit(
                notebook["cells"], f"new-{context.background.next_id()}" if has_ids else None
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolError(f"{path} is not a notebook.") from None
        save(path, json.dumps(notebook, indent=1, ensure_ascii=False) + "\n")
        return ToolResult(f"Edited {path}", self.model_dump())

    def _edit(self, cells: list[Json], new_id: str | None) -> None:
        names = {f"cell-{at}": at for at in range(len(cells))}
        names |= {cell["id"]: at for at, cell in enumerate(cells) if "id" in cell}
        at = names.get(self.cell_id or "", -1)
        if at < 0 and (self.cell_id or self.edit_mode != "insert"):
            raise ToolError(f"Give the cell_id of a cell in the notebook, not {self.cell_id}.")
        if self.edit_mode == "delete":
            del cells[at]
            return
        if self.edit_mode == "insert":
            if not self.cell_type:
                raise ToolError("A new cell needs a cell_type.")
            at += 1
            cells.insert(at, {"metadata": {}} | ({"id": new_id} if new_id else {}))
        cell = cells[at]
        cell |= {"cell_type": self.cell_type or cell["cell_type"], "source": self.new_source}
        cell.pop("execution_count", None)
        cell.pop("outputs", None)
        if cell["cell_type"] == "code":
            cell |= {"execution_count": None, "outputs": []}
