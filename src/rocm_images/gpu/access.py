"""Hands GPUs to a container, one run per card."""

import fcntl
import itertools
import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rocm_images.common.progress import Progress
from rocm_images.gpu.model import Gpu

KFD = "/dev/kfd"

_RETRY_SECONDS = 1


def device_nodes(gpus: Sequence[Gpu]) -> list[str]:
    return [KFD, *(gpu.render_node for gpu in gpus)]


def missing_node(gpus: Sequence[Gpu]) -> str | None:
    return next((node for node in device_nodes(gpus) if not Path(node).exists()), None)


def device_groups(nodes: Sequence[str]) -> list[str]:
    """The groups that own the nodes, by number, since a name would be looked up in the image."""
    return sorted({str(Path(node).stat().st_gid) for node in nodes})


def container_options(nodes: Sequence[str]) -> dict[str, Any]:
    return {"devices": [f"{node}:{node}:rw" for node in nodes], "group_add": device_groups(nodes)}


def lock_folder() -> Path:
    """The folder of the cards' locks: one for the whole machine, whoever runs the test."""
    if os.access("/run/lock", os.W_OK):
        return Path("/run/lock/rocm-images")
    return Path(tempfile.gettempdir()) / "rocm-images"


def _try_lock(path: Path) -> int | None:
    """Locks a card, and gives the descriptor whose closing frees it."""
    # A folder, because any user can open and lock one that another user made.
    with suppress(FileExistsError):
        path.mkdir()
        path.chmod(0o755)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _card_of(gpu: Gpu) -> str:
    return gpu.card or f"renderD{gpu.render_minor}"


class CardPool:
    """Lends GPUs to one run's servers. Other runs are kept off a card while any part is lent."""

    def __init__(self, gpus: Sequence[Gpu], folder: Path, progress: Progress) -> None:
        self._gpus, self._folder, self._progress = gpus, folder, progress
        self._locks: dict[str, int] = {}
        self._lent: list[tuple[Gpu, float]] = []
        self._changed = threading.Condition()
        self.idle_seconds = 0.0
        """How long it has waited for other runs with nothing lent."""

    def _holds(self, card: str) -> bool:
        if card not in self._locks:
            with suppress(FileExistsError):
                self._folder.mkdir()
                self._folder.chmod(0o1777)
            descriptor = _try_lock(self._folder / card)
            if descriptor is not None:
                self._locks[card] = descriptor
        return card in self._locks

    def _unlock_unused(self) -> None:
        for card in self._locks.keys() - {_card_of(gpu) for gpu, _ in self._lent}:
            os.close(self._locks.pop(card))

    def _used(self, gpu: Gpu) -> float:
        return sum(share for each, share in self._lent if each == gpu)

    def _try_take(self, count: int, share: float) -> list[Gpu] | None:
        """All or nothing, so that two runs cannot each hold half of what the other waits for."""
        free = [gpu for gpu in self._gpus if self._used(gpu) + share <= 1]
        free.sort(key=lambda gpu: (_card_of(gpu) not in self._locks, self._used(gpu)))
        taken = list(itertools.islice((gpu for gpu in free if self._holds(_card_of(gpu))), count))
        if len(taken) == count:
            self._lent += ((gpu, share) for gpu in taken)
            return taken
        self._unlock_unused()
        return None

    def take(self, count: int, share: float = 1) -> list[Gpu]:
        """Waits for that share of so many GPUs."""
        with self._changed:
            while (taken := self._try_take(count, share)) is None:
                if not self._lent:
                    self._progress.status("waiting for a GPU that another run holds")
                    self.idle_seconds += _RETRY_SECONDS
                self._changed.wait(_RETRY_SECONDS)
            return taken

    def give_back(self, gpus: Sequence[Gpu], share: float = 1) -> None:
        with self._changed:
            for gpu in gpus:
                self._lent.remove((gpu, share))
            self._unlock_unused()
            self._changed.notify_all()
