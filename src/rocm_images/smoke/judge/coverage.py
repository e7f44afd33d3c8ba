"""Says what a run covered, and what it left out."""

from collections.abc import Iterator, Sequence

from rocm_images.evidence.records import Coverage, Outcome, ScenarioResult
from rocm_images.smoke.job import Run
from rocm_images.smoke.judge.results import RunResult


def _left_out(runs: Sequence[Run], results: Sequence[ScenarioResult]) -> Iterator[str]:
    for result in results:
        if result.status == Outcome.NOT_TESTED:
            yield f"{result.name}: {next(iter(result.notes), 'it did not run')}"
        if result.status != Outcome.PASSED:
            continue
        yield from (f"{result.name}: {note}" for note in result.notes)
        own = [run for run in runs if run.name == result.name]
        by_tensor = (run.server for run in own if run.server.split == "tensor")
        planned = {size for server in by_tensor for size in server.parallel}
        if sizes := planned - {*result.parallel_sizes}:
            listed = ", ".join(map(str, sorted(sizes)))
            yield f"{result.name}: parallel size {listed}, for which the host has too few GPUs"
        unscored = sum(not r.reference and not r.is_spare for run in own for r in run.requests)
        if unscored:
            yield f"{result.name}: the reference is turned off for {unscored} of its answers"


def coverage_of(judged: Sequence[RunResult], results: Sequence[ScenarioResult]) -> Coverage:
    passed = [each for each in judged if each.status == Outcome.PASSED]
    runs = [run for each in passed for run in each.job.runs if run.name == each.name]
    requests = [request for run in runs for request in run.requests]
    answered = [each for each in requests if each.kind.generates and not each.expect.refused]
    return Coverage(
        models=tuple(dict.fromkeys(each.job.setup.model for each in passed)),
        request_fields=tuple(sorted({name for request in answered for name in request.sent})),
        longest_prompt=max((each.longest_prompt for each in passed), default=0),
        most_at_once=max((len(wave.requests) for run in runs for wave in run.waves), default=0),
        left_out=tuple(_left_out(runs, results)),
    )
