"""Has the reference score served answers, in a process that needs no GPU and no server."""

import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner import miniatures
from runner.adapter import write_adapter
from runner.events import announce, emit
from runner.reference import SECONDS, Reference
from runner.responses import Json
from runner.weights import CannotRunError, UnsuitableModelError


def _reference(model: str, adapter: str | None, folder: Path) -> Reference:
    announce("loading the reference", SECONDS)
    if miniatures.is_miniature(Path(model)):
        miniatures.write(Path(model), folder / "miniature", dequantised=True)
        model = str(folder / "miniature")
    adapters = {}
    if adapter:
        adapters[adapter] = folder / "adapter"
        write_adapter(Path(model), adapters[adapter])
    return Reference(model, adapters)


def report_scores(reference: Reference, answers: list[Json]) -> None:
    """An answer is a `request` and its `choices`."""
    for answer, (first, *more) in zip(answers, reference.scores(answers), strict=True):
        emit("score", id=answer["request"]["id"], **first, more=more)


@contextmanager
def report_failure(answers: list[Json]) -> Iterator[None]:
    """Turns an error into the reason why the answers have no score."""
    missed = {"ids": [answer["request"]["id"] for answer in answers], "unsuitable": False}
    try:
        yield
    except CannotRunError as error:
        missed["unsuitable"] = isinstance(error, UnsuitableModelError)
        emit("no-reference", reason=str(error), broken=False, **missed)
    except Exception as error:  # torch and transformers raise anything
        reason = f"{type(error).__name__}: {error}"[:300]
        emit("no-reference", reason=reason, broken=True, **missed)


def score_answers(model: str, adapter: str | None, answers: list[Json]) -> None:
    # The host reuses scores when only vLLM has changed, so they must not depend on it.
    sys.modules["vllm"] = None  # type: ignore[assignment]
    with report_failure(answers), tempfile.TemporaryDirectory() as folder:
        report_scores(_reference(model, adapter, Path(folder)), answers)
    gc.collect()  # The next model needs this one's memory.


def score_on_its_cores(batch: Json, at_once: int) -> None:
    """torch would take a thread for each physical core, or fewer if the image says so.

    Of several references, each takes more than its part, since one or another is loading.
    """
    cores = len(os.sched_getaffinity(0))
    with suppress(Exception):  # Scoring reports a broken torch.
        import torch

        torch.set_num_threads(min(cores, round(1.5 * cores / at_once)))
    score_answers(**batch)
