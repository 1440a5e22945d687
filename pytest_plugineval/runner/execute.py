"""Has the engine make a new run, in a workspace that is ready."""

import logging
import time
import uuid

from ..clock import timestamp
from ..engines.assignment import Assignment
from ..engines.history import with_own_history
from ..engines.protocol import AgentSession, Engine
from ..engines.simulated_user import SimulatedUser
from ..errors import ApiError
from ..llm.models import judge_model
from ..mocks.responder import MockAbort, Responder
from ..results.document import Tokens
from ..results.scoring import total_cost
from ..runs.agent_run import AgentRun, RunOf
from ..runs.arm import Arm
from ..runs.probe import Probe, ProbeEnded
from ..runs.skill_list import list_skills
from ..runs.unanswered import unanswered_notes
from ..settings import Settings
from ..subject.plugin import Server
from ..text import scrub
from ..transcript import Transcript, UserTurn
from ..workspace.folders import Listing
from .attempt import Attempt

logger = logging.getLogger(__name__)


async def execute(attempt: Attempt, before: Listing) -> AgentRun:
    """Leaves none of the run's processes behind. `before` is what the workspace held at first."""
    resources = attempt.resources
    task = attempt.task
    transcript = attempt.transcript
    started = time.monotonic()
    assignment = with_own_history(_assignment(attempt))
    probe = Probe(task.prompt, attempt.arm.plugins, transcript) if task.ends_at_choice else None
    for note in unanswered_notes(task, attempt.arm.under_test):
        transcript.warn(note)
    if probe:
        transcript.on_reply = probe.hear
    logger.debug("%s: starting on %s in %s", attempt.id, attempt.model, attempt.folders.work)
    plugin_code = attempt.workspace.plugin_code
    if any("command" in server.config for server in assignment.servers):
        await plugin_code.is_confined(transcript.warn)  # decides how they are started
    try:
        async with attempt.workspace.clock.limit(task.timeout_seconds):
            await _converse(resources.engine, assignment, transcript)
    except ProbeEnded:
        pass
    except TimeoutError:
        if probe:  # it is no miss, since nobody knows what would have been chosen
            raise ApiError(f"the probe had no answer within {task.timeout_seconds} s") from None
        transcript.error = f"the run timed out after {task.timeout_seconds} s"
    except MockAbort as abort:
        transcript.aborted = abort.details
    await attempt.workspace.close()
    plugin_code.check_servers(transcript, assignment.mocks.mocks)
    if probe:
        listing = list_skills(assignment.skills, attempt.model)
        probe.conclude(
            cut=[skill.id for skill in listing.cut], dropped=[skill.id for skill in listing.dropped]
        )

    after = await attempt.on_disk(attempt.folders.listing)
    mocks = assignment.mocks
    meter = attempt.meter
    is_worth_adopting = not (transcript.error or transcript.aborted or resources.settings.replay)
    return AgentRun(
        id=uuid.uuid4().hex,
        of=_run_of(attempt),
        pass_id=resources.pass_id,
        made_at=timestamp(),
        seconds=time.monotonic() - started,
        lines=transcript.lines,
        mock_calls=mocks.call_log(transcript),
        error=transcript.error,
        aborted=transcript.aborted,
        mocks=mocks.summary(transcript),
        fired=attempt.arm.has_fired(task, transcript.tool_calls),
        created=sorted(after.keys() - before.keys()),
        changed=sorted(
            name for name in after.keys() & before.keys() if after[name] != before[name]
        ),
        tokens=Tokens.model_validate(meter.tokens),
        cost_usd=total_cost([meter.cost("agent"), meter.cost("mock")]),
        user_cost_usd=meter.cost("user"),
        paths={name: str(path) for name, path in attempt.paths.items()},
        warnings=transcript.warnings,
        mock_recordings=mocks.recordings if is_worth_adopting else {},
    )


async def _converse(engine: Engine, assignment: Assignment, transcript: Transcript) -> None:
    """Says each of the user's messages in turn, until they or the conversation run out."""
    if assignment.task.history == []:
        transcript.error = "its `history_file` holds no message"
        return
    async with engine.start(assignment, transcript) as session:
        for number, message in enumerate(assignment.messages):
            if number:
                transcript.user_turn(UserTurn("follow_up", message))
            goes_on = await session.send(message)
            if goes_on and assignment.user:
                goes_on = await _answer_questions(session, assignment.user, transcript)
            if not goes_on:
                break


async def _answer_questions(
    session: AgentSession, user: SimulatedUser, transcript: Transcript
) -> bool:
    """Until the simulated user has nothing to add. Returns whether the agent can take more."""
    while True:
        said = await user.reply()
        if said is None:
            return True
        transcript.user_turn(UserTurn("simulated", said))
        # A leading slash would make a command of an answer such as /srv/app.
        goes_on = await session.send(f" {said}" if said.startswith("/") else said)
        if not goes_on:
            return False


def _assignment(attempt: Attempt) -> Assignment:
    resources = attempt.resources
    helper_model = resources.helper_model(attempt.task)
    mocks = Responder(
        attempt.arm.mocks,
        attempt.client,
        resources.javascript,
        model=helper_model,
        max_turns=attempt.task.max_turns,
        recorded_model=resources.settings.judge_model,
    )
    return Assignment(
        task=attempt.task,
        model=attempt.model,
        helper_model=helper_model,
        plugins=attempt.arm.plugins,
        servers=_real_servers(attempt.arm, resources.settings),
        mocks=mocks,
        workspace=attempt.workspace,
        client=attempt.client,
        javascript=resources.javascript,
        user=_simulated_user(attempt, helper_model),
    )


def _simulated_user(attempt: Attempt, helper_model: str) -> SimulatedUser | None:
    user = attempt.task.user
    if not user:
        return None
    environ = attempt.resources.settings.environ
    model = judge_model(user.model, environ) if user.model else helper_model
    return SimulatedUser(user, attempt.task, model, attempt.client, attempt.transcript)


def _real_servers(arm: Arm, settings: Settings) -> list[Server]:
    if not settings.starts_servers:
        return []
    mocked = {mock.full_server for mock in arm.mocks}
    declared = [server for plugin in arm.plugins for server in plugin.servers]
    return [server for server in declared if server.full_name not in mocked]


def _run_of(attempt: Attempt) -> RunOf:
    return RunOf(
        case=attempt.id.case,
        arm=attempt.id.arm,
        number=attempt.id.number,
        prompt=scrub(attempt.task.prompt, attempt.resources.secrets),
        model=attempt.model,
        plugins=[plugin.name for plugin in attempt.arm.plugins],
        engine=attempt.resources.engine.traits.name,
    )
