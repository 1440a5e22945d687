"""`graders/NAME.py`: a function `grade(run)`, called in a worker process."""

import ast
import inspect
import tempfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ..errors import FileError, GraderError
from ..files import read_text
from ..parsing.validation import validate
from ..parsing.yamlfile import Map, SourceLine
from ..processes.machine import MachineBusy
from ..text import Json, one_line
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices, GraderTraits
from .evidence import Evidence
from .run import Run

WORKER = "pytest_plugineval.graders.python_worker"

_SETTINGS = ("weight", "arm", "timeout_seconds")


class Python(BuiltInGrader):
    """Scores what `grade(run)` in a Python file returns."""

    type: Literal["python"] = "python"
    file: str
    timeout_seconds: Annotated[int, Field(ge=1, le=3600)] = 120

    traits = GraderTraits(may_change_workspace=True)

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        given = {field.name: getattr(run, field.name) for field in fields(Run)}
        given |= {"workspace": str(run.workspace), "tool_calls": list(map(asdict, run.tool_calls))}
        job = {"file": str(Path(run.case_folder or "", self.file)), "run": given}
        answer: Json = {}
        async with services.cpu_slots.take(services.workspace.clock) as leave_slot:
            # In files, so that what a grader printed is there even if it has to be killed.
            with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
                try:
                    asked = job | {"streams": [out.name, err.name]}
                    answer = await services.python.ask(asked, self.timeout_seconds, leave_slot)
                finally:
                    services.python_calls.add(self.name, job, answer, out, err)
        if "no_room" in answer:
            raise MachineBusy(f"the grader `{self.name}` could not start ({answer['no_room']})")
        if "broke" in answer:
            raise GraderError(answer["broke"])
        return Verdict(answer["score"], answer["explanation"])


def read_python_grader(path: Path) -> Python:
    """Reads the file's settings from its syntax, so that loading a suite runs none of its code."""
    try:
        module = ast.parse(read_text(path))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = f"this is not valid Python ({getattr(error, 'msg', error)}); mend it"
        raise FileError(path, getattr(error, "lineno", None) or 1, problem) from None
    settings = Map(SourceLine(path, 1))
    settings.put("name", path.stem, settings.place)
    settings.put("file", f"graders/{path.name}", settings.place)
    description = ast.get_docstring(module)
    defined = False
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == "grade":
            description = description or ast.get_docstring(node)
            defined = True
        elif isinstance(node, ast.ImportFrom):
            defined |= any((alias.asname or alias.name) == "grade" for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            defined |= name == "grade"
            if name in _SETTINGS:
                place = SourceLine(path, node.lineno)
                try:
                    settings.put(name, ast.literal_eval(node.value), place)
                except (ValueError, TypeError):
                    raise place.error(
                        f"`{name}` must be a plain value, such as 2 or 'both'"
                    ) from None
    if not defined:
        raise FileError(path, 1, "define grade(run), or start the name of a helper file with _")
    if description:
        summary = inspect.cleandoc(description).split("\n\n")[0]
        settings.put("description", one_line(summary, 500), settings.place)
    return validate(Python, settings)
