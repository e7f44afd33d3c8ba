"""The order in which a test's servers start, so that a card is held for as short as can be."""

from collections.abc import Hashable

from rocm_images.smoke.job import Job, SmokePlan

_TUNES, _REAL_MODEL, _MINIATURE, _FINDS_THEM_TUNED = range(4)


def _kind(job: Job, tuned: set[Hashable]) -> int:
    """Triton takes minutes to tune a recurrent layer's kernels, but only once for each shape."""
    if not job.setup.miniature:
        return _REAL_MODEL
    if not (shape := job.setup.miniature.recurrent_shape):
        return _MINIATURE
    if shape in tuned:
        return _FINDS_THEM_TUNED
    tuned.add(shape)
    return _TUNES


def in_turn(plan: SmokePlan) -> list[int]:
    """The numbers of the jobs, the required ones first.

    Those that share a card come together, the last of the required and the first of the others,
    and of those the slowest first. One that must run alone holds up no other if it is last.
    """
    tuned: set[Hashable] = set()

    def turn(number: int) -> tuple[float, ...]:
        job = plan.jobs[number]
        seat = plan.seat_of(job)
        slowest_first = (_kind(job, tuned), -seat) if seat else ()
        return job.optional, job.measures_the_host, bool(seat) != job.optional, *slowest_first

    return sorted(range(len(plan.jobs)), key=turn)
