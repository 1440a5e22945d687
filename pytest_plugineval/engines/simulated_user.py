"""A model plays the user of one run, for either engine."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence

from ..errors import ToolError
from ..llm.answers import answer
from ..llm.run_client import RunClient, single_question
from ..runs.history_marks import SKILL_TEXT
from ..runs.task import Task
from ..runs.user import DONE, User
from ..text import Json, compact, cut_middle, scrub
from ..transcript import Transcript, blocks, text_of, user_turn_of
from .user_questions import Question

SPEAKER = "user"
"""Its name in a recording."""

_WHAT_NEXT = f"Write the user's next message, or {DONE} if the agent waits for nothing."
_CHOOSE = """The agent now shows you this question, which needs an answer:
{question}
If your facts point to {choice}, reply with {labels} and nothing else. Otherwise answer in your \
own words."""
_ONE = {"choice": "an option", "labels": "its exact label"}
_SEVERAL = {"choice": "some options", "labels": "their exact labels, with commas between them,"}
_GONE = "The user has left, and nobody can answer any more. Finish as well as you can."
# Models like to stress the word, or to say goodbye on the lines before it.
_ENDS_IN_DONE = re.compile(rf"(?:\A|\n|[.!] )[\W_]*{DONE}[\W_]*\Z")


class SimulatedUser:
    """It sees what a person would read: the user's messages, the main agent's text and questions.

    Any failure to get an answer out of its model is raised as RunLost.
    """

    def __init__(
        self, user: User, task: Task, model: str, client: RunClient, transcript: Transcript
    ) -> None:
        self._user = user
        self._model = model
        self._client = client
        self._transcript = transcript
        self._seen: list[Json] = [*_spoken(task.history or []), {"user": task.prompt}]
        self._lines_read = 0
        self._replies_left = user.max_replies
        self._one_at_a_time = asyncio.Lock()

    async def reply(self) -> str | None:
        """What the user says now that the agent has stopped. None if there is nothing to say."""
        self._catch_up()
        last_words = self._seen[-1].get("agent")
        if not last_words:
            return None
        if not self._replies_left:
            if "?" in last_words:
                self._warn_of_limit()
            return None
        said = await self._ask(_WHAT_NEXT, str.strip)
        if _ENDS_IN_DONE.search(said):
            return None
        self._replies_left -= 1
        return said

    async def choose(self, questions: Sequence[Question]) -> dict[str, str]:
        """The answers by each question's text. Raises ToolError once the replies have run out."""
        async with self._one_at_a_time:
            if not self._replies_left:
                self._warn_of_limit()
                raise ToolError(_GONE)
            self._replies_left -= 1
            self._catch_up()
            return {each.question: await self._answer(each) for each in questions}

    async def _answer(self, question: Question) -> str:
        shown = compact(question.model_dump(include={"question", "options"}))
        request = _CHOOSE.format(question=shown, **(_SEVERAL if question.takes_several else _ONE))
        said = await self._ask(request, lambda text: _as_answer(question, text))
        self._seen += [{"agent": question.question}, {"user": said}]
        return said

    async def _ask(self, request: str, read: Callable[[str], str | None]) -> str:
        conversation = cut_middle("\n".join(map(compact, self._seen)), 20_000, 80_000)
        content = f"<conversation>\n{conversation}\n</conversation>\n\n{request}"
        question = single_question(self._model, self._user.briefing, content)
        question = scrub(question, self._transcript.secrets)

        async def send(_: int) -> Json:
            return await self._client.converse(question, SPEAKER, "user", is_timed=False)

        who = f"the simulated user ({self._model})"
        return await answer(send, read, who, "reword `user`, or give it another `model`")

    def _catch_up(self) -> None:
        lines = self._transcript.lines
        for line in lines[self._lines_read :]:
            turn = user_turn_of(line)
            if turn:
                self._seen.append({"user": turn.text})
            elif line.get("type") == "assistant" and not line.get("parent_tool_use_id"):
                text = text_of(line["message"]["content"])
                if text.strip():
                    self._seen.append({"agent": text})
        self._lines_read = len(lines)

    def _warn_of_limit(self) -> None:
        self._transcript.warn(
            f"a simulated user reached max_replies ({self._user.max_replies}) while the agent was "
            "still asking; raise it if the skill needs more answers"
        )


def _spoken(history: Sequence[Json]) -> Iterator[Json]:
    """What was said in an earlier conversation. Text beside a tool's result is the harness's."""
    for message in history:
        content = blocks(message["content"])
        text = text_of([each for each in content if not SKILL_TEXT.fullmatch(each.get("text", ""))])
        if text and not any(block["type"] == "tool_result" for block in content):
            yield {"agent" if message["role"] == "assistant" else "user": text}


def _as_answer(question: Question, text: str) -> str | None:
    """Labels are spelled as the question spells them. None for a reply that answers nothing."""

    def plain(words: str) -> str:
        return words.strip().strip("\"'`*.").casefold()

    said = text.strip()
    if question.offers(said):
        return said
    labels = {plain(option.label): option.label for option in question.options}
    if plain(said) in labels:
        return labels[plain(said)]
    parts = [plain(part) for part in said.split(",")]
    if question.takes_several and all(part in labels for part in parts):
        return ", ".join(labels[part] for part in dict.fromkeys(parts))
    return None if _ENDS_IN_DONE.match(said) else said
