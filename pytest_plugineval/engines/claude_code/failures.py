"""Reads Claude Code's reports of failed requests."""

from ...llm.client import AttemptFailed
from ...text import Json
from ...transcript import text_of


def retry_in(message: Json) -> AttemptFailed | None:
    """The failure that Claude Code is about to retry. Its `retry_after` is the chosen delay."""
    retry = message if message.get("subtype") == "api_retry" else message.get("subagent_retry")
    if not retry:
        return None
    kind = str(retry.get("error") or retry.get("error_category")).replace("_", " ")
    reason = "the connection failed" if kind == "unknown" else kind
    return AttemptFailed(reason, retry.get("error_status"), retry["retry_delay_ms"] / 1000)


def is_notice(message: Json) -> bool:
    """Claude Code words an error as a reply, which must never be graded as the model's."""
    return bool(message.get("is_api_error_message"))


def failure_in(message: Json) -> AttemptFailed | None:
    """The failure that Claude Code has given up on."""
    if not is_notice(message) or cut_short(message):
        return None
    return AttemptFailed(text_of(message["message"]["content"]), message.get("api_error_status"))


def cut_short(notice: Json) -> str | None:
    """For a notice about a reply that did arrive: the run's `error`, which is still graded."""
    if notice["message"].get("stop_reason") == "refusal":
        return "the model refused to go on"
    if notice.get("error") == "max_output_tokens":
        return "the model's replies kept reaching the limit on output tokens"
    return None
