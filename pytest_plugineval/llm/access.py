"""Remembers what the API has refused for good, so that no run pays to hear it again."""

from collections.abc import Collection

from ..errors import ApiError, Rejected, RunSkipped
from .failures import AttemptFailed

_MODEL_CURE = "choose another with --eval-model or --eval-judge-model"


class Access:
    """Which of the account, and of its models, can no longer be used."""

    def __init__(self) -> None:
        self.rejection: str | None = None
        """Why no request on this account will succeed."""
        self._reporter: int | None = None
        self._gone: dict[str, AttemptFailed] = {}

    def reject(self, message: str, reporter: int) -> None:
        """Stops the suite. Only the run of that rank gets the error, so that it is shown once."""
        if not self.rejection:
            self.rejection = message
            self._reporter = reporter

    def lose(self, model: str, failure: AttemptFailed) -> None:
        self._gone.setdefault(model, failure)

    def check_account(self, rank: int | None = None) -> None:
        """Raises Rejected or RunSkipped once the suite has been stopped."""
        if not self.rejection:
            return
        if rank is not None and rank == self._reporter:
            raise Rejected(self.rejection)
        raise RunSkipped("the API rejected the account's requests")

    def check_models(self, model: str, needed_later: Collection[str]) -> None:
        """Raises ApiError if a request's model is gone, or one that its run cannot do without."""
        failure = self._gone.get(model)
        if failure:
            raise failure.as_error(f"{failure} ({model} cannot be used; {_MODEL_CURE})")
        for judge in self._gone.keys() & needed_later:
            cure = "choose another with --eval-judge-model"
            raise ApiError(f"{self._gone[judge]} (the judge {judge} cannot be used; {cure})")
