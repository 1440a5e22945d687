"""`--eval-record`: puts a case's live replies into its `replies.yaml`."""

from collections import Counter
from collections.abc import Sequence

from ..files import write_text
from ..llm.replay import REPLIES_NAME, Replies, Reply, is_written, recording_text
from ..runner.outcome import RunOutcome
from ..suite.planned import PlannedCase
from .output import OutputPaths, case_folder_name


def record(planned: PlannedCase, outcomes: Sequence[RunOutcome], output: OutputPaths) -> str | None:
    """Returns a warning if the recording had to go elsewhere."""
    recorded = {each.id: each.replies for each in outcomes if each.replies is not None}
    path = planned.case.task.replies_file
    if not (recorded and path):
        return None
    runs = {
        run_id.label: [Reply.model_validate(reply) for reply in replies]
        for run_id, replies in recorded.items()
    }
    warning = None
    if is_written(path):
        elsewhere = output.folder / "replies" / case_folder_name(planned.key) / REPLIES_NAME
        warning = f"{path} was written or edited, so the recording is in {elsewhere}"
        path = elsewhere
    elif path.exists():
        # An arm that was not wholly made again keeps its other runs.
        made = Counter(run_id.arm for run_id in recorded)
        for label, replies in Replies(path).runs.items():
            if made[label.partition("-")[0]] < planned.runs:
                runs.setdefault(label, replies)
    write_text(path, recording_text(runs, planned.candidate.model, output.started_at))
    return warning
