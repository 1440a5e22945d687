"""Our usage errors as pytest's."""

import contextlib
from collections.abc import Iterator

import pytest

from ..errors import UsageError


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """pytest then prints the message alone, and exits with 4."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
