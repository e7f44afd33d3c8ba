"""The third step of a test: the reference scores the answers, in a process that has no GPU."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_images.common.progress import Progress
from rocm_images.smoke.follow import follow
from rocm_images.smoke.job import Job, Run, ServerSetup, SmokePlan
from rocm_images.smoke.job_file import ModelFolder, question_entry
from rocm_images.smoke.judge.results import open_questions
from rocm_images.smoke.model_cache import weights_mark
from rocm_images.smoke.observed import Answers, Observed, Score, Served
from rocm_images.smoke.scoring.cache import ScoreCache, answer_key
from rocm_images.smoke.starting import Start

_FIRST_DISPUTES = 6


@dataclass(frozen=True)
class Reference:
    start: Start
    weights: Callable[[ServerSetup], Path | str]
    """The folder of a server's model, or why there is none."""
    cache: Callable[[Path, str | None], ScoreCache] = lambda *_: ScoreCache(None)


@dataclass
class _Due:
    """An answer that needs a score."""

    seen: Observed
    entry: dict[str, Any]
    """What the runner reads."""
    score: Score | None = None

    @property
    def id(self) -> int:
        return int(self.entry["request"]["id"])

    @property
    def question(self) -> tuple[int, int]:
        return self.id, self.entry["request"]["rounded_passes"]


_Batches = dict[tuple[Path, str | None], list[_Due]]
"""The answers of all the servers of one model and adapter."""


def _due_answers(run: Run, seen: Observed, passes: Mapping[int, int]) -> Iterator[_Due]:
    """`passes` gives the rounded passes for each request that is to be scored."""
    for request in run.requests:
        answer = seen.answers.get(request.id)
        if not answer or request.id not in passes:
            continue
        asked = question_entry(run, request, passes[request.id])
        choices = [c.model_dump(include={"token_ids", "prompt_token_ids"}) for c in answer.choices]
        if all(all(choice.values()) for choice in choices):
            yield _Due(seen, {"request": asked, "choices": choices})


def _planned(job: Job, index: int, seen: Observed) -> dict[int, int]:
    return {r.id: 0 for r in job.runs[index].requests if r.is_scored and r.id not in seen.scores}


def _first_questions(job: Job, index: int, seen: Observed) -> dict[int, int]:
    """Where many answers are disputed, a few of them settle that the image is at fault."""
    questions = sorted(open_questions(job, index, seen).items(), key=lambda each: -each[1])
    return dict(questions[:_FIRST_DISPUTES])


def _with_weights(answers: Answers, reference: Reference) -> Iterator[tuple[Served, Path]]:
    """The jobs that have answers to score, with the very weights that were served."""
    for job, seen in answers.served:
        has_ended = seen.answers and (seen.done or seen.stopped_early)
        is_wanted = any(run.server.reference for run in job.runs)
        if not has_ended or not is_wanted or job.setup.is_its_own_reference:
            continue
        found = reference.weights(job.setup)
        if isinstance(found, Path) and seen.weights not in ("", weights_mark(found)):
            found = f"the server had another revision of {job.setup.model} than {found}"
        if isinstance(found, Path):
            yield Served(job, seen), found
        else:
            seen.add({"event": "no-reference", "reason": found})


def _ask(reference: Reference, batches: _Batches, end: float, progress: Progress) -> None:
    """Gives each answer its score, or tells its server's observations why it has none."""
    due = {each.id: each for batch in batches.values() for each in batch}
    to_score = [
        {"model": ModelFolder(model), "adapter": adapter, "answers": [d.entry for d in batch]}
        for (model, adapter), batch in batches.items()
        if batch
    ]
    unfinished = "the test program ended early"
    with reference.start({"to_score": to_score}) as runner:
        for event in follow(runner, end, progress):
            match event["event"]:
                case "busy":
                    progress.status(event["doing"])
                case "score":
                    due[event["id"]].score = Score(**event)
                case "no-reference":
                    for number in event.pop("ids"):
                        due[number].seen.add(event)
                case "lost":
                    unfinished = event["reason"]
    for each in due.values():
        if not each.score and not each.seen.no_reference:
            each.seen.add({"event": "no-reference", "reason": unfinished, "broken": True})


def score(plan: SmokePlan, answers: Answers, reference: Reference, progress: Progress) -> None:
    """Adds the scores that the answers lack."""
    served, asked = list(_with_weights(answers, reference)), set[tuple[int, int]]()
    started = time.monotonic()
    # An answer that the reference sees only in a dispute may need its rounding in the next round.
    for wanted in (_planned, _first_questions, open_questions, open_questions):
        batches: _Batches = {}
        for (job, seen), model in served:
            runs = (each for each in enumerate(job.runs) if each[1].server.reference)
            for index, run in () if seen.no_reference else runs:
                for due in _due_answers(run, seen, wanted(job, index, seen)):
                    if due.question not in asked:
                        asked.add(due.question)
                        batches.setdefault((model, job.setup.adapter), []).append(due)
        if wanted is open_questions and not batches:
            break
        caches = {key: reference.cache(*key) for key in batches}
        for key, batch in batches.items():
            for due in batch:
                due.score = caches[key].get(answer_key(due.entry))
                answers.reused_scores += bool(due.score)
        unscored = {key: [due for due in batch if not due.score] for key, batch in batches.items()}
        if any(unscored.values()):
            _ask(reference, unscored, started + plan.seconds, progress)
        for key, batch in batches.items():
            caches[key].keep({answer_key(due.entry): due.score for due in batch if due.score})
            for due in batch:
                if due.score:
                    due.seen.add({"event": "score", "id": due.id, **due.score.model_dump()})
    answers.reference_seconds += time.monotonic() - started
