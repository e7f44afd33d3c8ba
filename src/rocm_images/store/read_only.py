"""A view of a store through which nothing can be changed, and which reads each tag once."""

from functools import cache
from typing import Any, cast

from rocm_images.store.protocol import Store

# What is not listed is refused, so a method that is added to Store later cannot slip through.
_READS = frozenset(
    {
        *("staging", "staged", "load_record", "staged_build", "staged_runs", "load_note"),
        *("releases", "release_tags", "describe"),
        *("read", "holds"),
    }
)


class WouldWriteError(Exception):
    pass


class _View:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Images share aliases, and so they ask about the same holders.
        self.released = cache(store.released)
        self.attached = cache(store.attached)
        self.load_withdrawal = cache(store.load_withdrawal)

    def __getattr__(self, name: str) -> Any:
        if name not in _READS:
            raise WouldWriteError(name)
        return getattr(self._store, name)


def read_only(store: Store) -> Store:
    return cast(Store, _View(store))
