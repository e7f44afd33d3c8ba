"""The one retry policy: which faults pass by themselves, and how long to wait for them."""

import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

TRANSIENT_STATUSES = frozenset({408, 429, 499, 500, 502, 503, 504, 522})
ATTEMPTS = 6
FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 120
UNREACHED_SECONDS = 3
"""A host that has never answered gets no new attempt after this long."""

T = TypeVar("T")


class TransientError(Exception):
    def __init__(self, problem: str, retry_after: float = 0, *, unreached: bool = False) -> None:
        super().__init__(problem)
        self.retry_after = retry_after
        self.unreached = unreached


def retry_after_seconds(header: str) -> float:
    """Reads `Retry-After`, which is a number of seconds or a date. 0 if it is neither."""
    if header.strip().isdecimal():
        return float(header)
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


def _fault(state: RetryCallState) -> TransientError:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, TransientError)
    return fault


def _backoff(attempts_made: int) -> float:
    longest: float = FIRST_WAIT_SECONDS * 2 ** (attempts_made - 1)
    return longest * random.uniform(0.5, 1)


def _wait(state: RetryCallState) -> float:
    return max(_fault(state).retry_after, _backoff(state.attempt_number))


def _stop(state: RetryCallState) -> bool:
    fault = _fault(state)
    return (
        state.attempt_number >= ATTEMPTS
        or fault.retry_after > LONGEST_WAIT_SECONDS
        or (fault.unreached and (state.seconds_since_start or 0) > UNREACHED_SECONDS)
    )


def _sleep(seconds: float) -> None:
    time.sleep(seconds)


def with_retries(attempt: Callable[[], T]) -> T:
    """Raises the last TransientError if it does not pass. Other errors are raised at once."""
    transient = retry_if_exception_type(TransientError)
    return Retrying(retry=transient, wait=_wait, stop=_stop, sleep=_sleep, reraise=True)(attempt)


def repeat_while(in_doubt: Callable[[T], bool], attempt: Callable[[], T]) -> T:
    """For an outcome that may pass or may be final. Returns the last one either way."""
    for attempts_made in range(1, ATTEMPTS):
        if not in_doubt(outcome := attempt()):
            return outcome
        _sleep(_backoff(attempts_made))
    return attempt()
