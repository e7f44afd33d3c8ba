"""Divides images among CI jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rocm_images.common.errors import InputError
from rocm_images.plan.image import Image
from rocm_images.plan.matrix import Matrix

MAX_JOBS = 256
"""GitHub's limit for one job matrix."""


@dataclass(frozen=True)
class SmokeJob:
    target: str
    runner: tuple[str, ...]


@dataclass(frozen=True)
class Batch:
    """Images that go through build, smoke and publish together. They share their targets."""

    name: str
    only: str
    smoke: tuple[SmokeJob, ...]


def _grouped(images: Iterable[Image], key: Callable[[Image], object]) -> list[list[Image]]:
    groups: dict[object, list[Image]] = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return list(groups.values())


def _runner(matrix: Matrix, target: str) -> tuple[str, ...]:
    facts = matrix.targets.get(target)
    return facts.runner if facts and facts.runner else ("self-hosted", target)


def batches(matrix: Matrix, images: Sequence[Image]) -> list[Batch]:
    """One image each while the limit allows. Targets never mix, so none waits for another's GPU."""
    groups = _grouped(images, lambda image: image.target)
    if len(groups) > MAX_JOBS:
        raise InputError(f"more than {MAX_JOBS} targets need a job", "Choose some with --only.")
    size = 1
    while sum(-(-len(group) // size) for group in groups) > MAX_JOBS:
        size += 1
    chunks = (group[at : at + size] for group in groups for at in range(0, len(group), size))
    return [
        Batch(
            name=first.id + (f"+{len(rest)}" if rest else ""),
            only=",".join(image.id for image in (first, *rest)),
            smoke=tuple(SmokeJob(t, _runner(matrix, t)) for t in first.test_targets),
        )
        for first, *rest in chunks
    ]


def stack_jobs(images: Sequence[Image]) -> list[dict[str, str]]:
    """A job per stack, which builds what the stack's images share before any of them starts."""
    stacks = _grouped(images, lambda image: image.stack_key)
    jobs = [
        [image for stack in stacks[at::MAX_JOBS] for image in stack]
        for at in range(min(len(stacks), MAX_JOBS))
    ]
    return [
        {
            "name": job[0].stack_name,
            "only": ",".join(first.id for first, *_ in _grouped(job, lambda i: i.shared_key)),
        }
        for job in jobs
    ]
