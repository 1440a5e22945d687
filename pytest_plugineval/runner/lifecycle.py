"""One run from its start to its outcome, whatever goes wrong on the way."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Awaitable, Callable, Iterator

from ..errors import FileError, FileErrors, RunLost, RunSkipped, SetupError
from ..graders.grading import Grading
from ..runs.agent_run import AgentRun
from ..text import scrub
from .assemble import graded_outcome, lost_outcome, preview_files, skipped_outcome, spent_on
from .attempt import Attempt
from .grade import grade
from .outcome import RunOutcome, stopped_outcome

logger = logging.getLogger(__name__)


async def carry_out(
    attempt: Attempt,
    obtain: Callable[[Attempt], Awaitable[AgentRun]],
    grading: Grading,
    when_paid: Callable[[], None],
) -> RunOutcome:
    """Obtains a run, grades it and cleans up. Even a cancelled or crashed run has an outcome."""
    run = None
    previews = None
    try:
        with machine_errors_as_setup_errors():
            run = await obtain(attempt)
            previews = await attempt.on_disk(preview_files, attempt, run)
            graders = await grade(attempt, run, grading, when_paid)
        return graded_outcome(attempt, run, graders, previews)
    except asyncio.CancelledError:
        return stopped_outcome(attempt.id, spent_on(attempt, run))
    except RunSkipped as reason:
        logger.debug("%s: skipped: %s", attempt.id, reason)
        return skipped_outcome(attempt, run, reason)
    except RunLost as error:
        logger.debug("%s: lost: %s", attempt.id, scrub(str(error), attempt.resources.secrets))
        return lost_outcome(attempt, run, error, previews)
    except Exception:  # one run's crash must not hang pytest or lose the others
        bug = SetupError(f"a bug in pytest-plugineval:\n{traceback.format_exc()}")
        return lost_outcome(attempt, None, bug)
    finally:
        with contextlib.suppress(asyncio.CancelledError):  # the outcome stands
            await attempt.close()


@contextlib.contextmanager
def machine_errors_as_setup_errors() -> Iterator[None]:
    """A file that cannot be read or written loses the run."""
    try:
        yield
    except (OSError, FileError, FileErrors) as error:
        raise SetupError(str(error)) from None
