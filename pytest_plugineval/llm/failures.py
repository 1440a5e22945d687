"""How one attempt at a request fails, and what each failure means for the suite."""

import re

from ..errors import ApiError, BadRequest, ContextFull, RunLost, SetupError, UnknownModel

_KEY_CURE = "check the API key and what it may use"
_SPEND_CURE = "raise the spend limit in the Claude Console, or wait until it resets"
# The API has no error type of their own for these, so only its words tell them apart.
_ACCOUNT_CURES = {
    "credit balance": "add credit in the Claude Console",
    "anthropic-workspace-id": "set ANTHROPIC_WORKSPACE_ID to the id of the workspace to use",
    r"reached your.* usage limits|spend(ing)? (limit|cap)": _SPEND_CURE,
    "organization has been disabled": _KEY_CURE,
}
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceeds? (the )?context (limit|window)|too many total text bytes",
    re.IGNORECASE,
)
_UNKNOWN_ON_BEDROCK = re.compile(r"model identifier is invalid|on-demand throughput", re.IGNORECASE)


class AttemptFailed(Exception):
    """`status` is None for a broken connection or stream. `code` is the API's `error_code`."""

    def __init__(
        self, detail: str, status: int | None = None, retry_after: float = 0, code: str = ""
    ) -> None:
        super().__init__()
        self.detail = detail
        self.status = status
        self.retry_after = retry_after
        self.code = code

    def __str__(self) -> str:
        label = f"API error {self.status}" if self.status else "API error"
        return f"{label}: {self.detail}"

    @property
    def may_pass(self) -> bool:
        """Whether the same request may succeed later."""
        if self.account_cure:
            return False
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    @property
    def is_crowding(self) -> bool:
        """Whether fewer requests at once would help."""
        return self.status in (429, 529)

    @property
    def account_cure(self) -> str | None:
        """What to do about it, if no request on this account can succeed until then."""
        if self.code == "enforced_spend_limit_reached":
            return _SPEND_CURE
        if self.status == 402:
            return "check the account's billing"
        if self.status not in (400, 401, 403, 429):
            return None
        for pattern, cure in _ACCOUNT_CURES.items():
            if re.search(pattern, self.detail, re.IGNORECASE):
                return cure
        return None

    @property
    def key_cure(self) -> str | None:
        """What to do about it, if the credentials were refused."""
        return _KEY_CURE if self.status in (401, 403) else None

    @property
    def is_unknown_model(self) -> bool:
        if self.status == 400:
            return bool(_UNKNOWN_ON_BEDROCK.search(self.detail))
        return self.status == 404

    def as_error(self, message: str) -> RunLost:
        """What is raised once the request is given up."""
        kind = ApiError
        if self.is_unknown_model:
            kind = UnknownModel
        elif self.status == 413 or (self.status == 400 and _TOO_LONG.search(self.detail)):
            kind = ContextFull
        elif self.status in (400, 422):
            kind = BadRequest
        return kind(message, self.status, self.detail)


class Stalled(AttemptFailed):
    """The request was accepted, and then nothing came of it."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"the request was accepted, but nothing came for {seconds:g} s")

    @property
    def is_crowding(self) -> bool:
        return True


class OutOfFiles(AttemptFailed):
    """This machine could not open a connection, which is no fault of the API's."""

    def __init__(self) -> None:
        super().__init__("too many open files")

    def __str__(self) -> str:
        return "this machine has too many open files to connect to the API"

    @property
    def is_crowding(self) -> bool:
        return True

    def as_error(self, message: str) -> RunLost:
        return SetupError(f"{message}; raise `ulimit -n`, or lower --eval-concurrency")
