"""Reads about several images at once, since most of the time goes to waiting for a registry."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

_READERS = 8

Subject = TypeVar("Subject")
Found = TypeVar("Found")


def read_in_parallel(read: Callable[[Subject], Found], subjects: Iterable[Subject]) -> list[Found]:
    """Calls `read` on each subject in threads, and gives the results in the subjects' order.

    An error or an interrupt drops the reads that have not begun.
    """
    pool = ThreadPoolExecutor(_READERS)
    try:
        return list(pool.map(read, subjects))
    finally:
        pool.shutdown(cancel_futures=True)


def fetched_once(fetch: Callable[[Any], Found]) -> cached_property[Found]:
    """A cached property that many objects can fetch at the same time.

    Python 3.11 gives each such property one lock for all objects, so their requests would queue.
    """
    unlocked = cached_property(fetch)
    vars(unlocked)["lock"] = nullcontext()
    return unlocked
