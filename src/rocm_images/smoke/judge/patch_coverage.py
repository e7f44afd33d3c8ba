"""Which backports were exercised, and by which scenarios."""

from collections.abc import Iterable, Iterator, Sequence

from rocm_images.evidence.labels import CarriedPatch
from rocm_images.evidence.records import PatchResult
from rocm_images.smoke.job import Job
from rocm_images.smoke.observed import Lines, Observed


def _union(parts: Iterable[Lines]) -> Lines:
    merged: dict[str, set[int]] = {}
    for part in parts:
        for path, lines in part.items():
            merged.setdefault(path, set()).update(lines)
    return {path: sorted(lines) for path, lines in merged.items() if lines}


def _own(patch: CarriedPatch, lines: Lines) -> Lines:
    return _union(
        [{p: [n for n in lines.get(p, ()) if n in own] for p, own in patch.lines.items()}]
    )


def changed_lines(patches: Sequence[CarriedPatch]) -> Lines:
    merged = _union(patch.lines for patch in patches)
    return {path: lines for path, lines in merged.items() if path.endswith(".py")}


def _by_scenario(jobs: Sequence[tuple[Job, Observed]]) -> Iterator[tuple[str, Lines]]:
    """What runs while a server loads its model counts for each scenario that it then served."""
    for job, seen in jobs:
        for index, ending in seen.endings.items():
            yield (
                job.runs[index].name,
                _union([ending.lines, seen.start.lines if seen.start else {}]),
            )


def patch_results(
    patches: Sequence[CarriedPatch], jobs: Sequence[tuple[Job, Observed]]
) -> tuple[PatchResult, ...]:
    known = (seen.measurable for _, seen in jobs if seen.measurable is not None)
    measurable = next(known, changed_lines(patches))

    def result(patch: CarriedPatch) -> PatchResult:
        if not _own(patch, measurable):
            return PatchResult(name=patch.name, state="not-measurable")
        reached = [(name, ran) for name, all_ in _by_scenario(jobs) if (ran := _own(patch, all_))]
        return PatchResult(
            name=patch.name,
            state="exercised" if reached else "not-exercised",
            scenarios=tuple(dict.fromkeys(name for name, _ in reached)),
            lines=_union(lines for _, lines in reached),
        )

    return tuple(map(result, patches))
