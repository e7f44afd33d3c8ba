"""Puts each answer of one run through all the checks that apply to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rocm_images.smoke.job import Run
from rocm_images.smoke.judge import contract, expectations, relations
from rocm_images.smoke.judge.comparison import ReferenceComparison, sampling_problems
from rocm_images.smoke.judge.contract import ServerTraits
from rocm_images.smoke.judge.embeddings import embedding_problems
from rocm_images.smoke.judge.logprobs import logprob_problems
from rocm_images.smoke.judge.metrics import metric_problems
from rocm_images.smoke.judge.relations import Exchange
from rocm_images.smoke.judge.spelling import piece_problems
from rocm_images.smoke.judge.tool_calls import tool_call_problems
from rocm_images.smoke.observed import Answer, Observed, Score
from rocm_images.smoke.scenarios.traffic import RequestKind, SmokeRequest


@dataclass(frozen=True)
class Judgement:
    """What is amiss with one answer."""

    request: SmokeRequest
    answer: Answer
    problems: list[str] = field(default_factory=list)
    """The image's faults."""
    whim: str = ""
    """An expectation that the model missed, and the image is not to blame for."""
    is_proved: bool = True
    """Whether the step has shown what it is there for, in spite of the whim."""


def _numbered(answer: Answer, index: int, texts: Iterator[str]) -> Iterator[str]:
    which = f"in choice {index + 1} " if answer.more else ""
    return (which + text for text in texts)


def _batches(run: Run) -> dict[int, tuple[int, int]]:
    """Rounding moves all of a miniature's noise alike, but some of a trained model's text more."""
    waves = enumerate(run.waves if run.server.miniature else ())
    return {r.id: (number, r.step) for number, wave in waves for r in wave.requests}


class AnswerJudge:
    def __init__(
        self,
        run: Run,
        sent: Sequence[Exchange],
        seen: Observed,
        server: ServerTraits,
        *,
        hopeful: bool = False,
    ) -> None:
        """A `hopeful` judge assumes the best of all that the reference could still be asked."""
        self.comparison = ReferenceComparison(run.margins, hopeful and run.rounds, _batches(run))
        self._run, self._seen, self._server, self._hopeful = run, seen, server, hopeful
        self._requests = {request.id: request for request, _ in sent}
        self._markers = {request.marker for request in run.requests if request.marker}
        self._by_question: dict[str, list[Exchange]] = {}
        self._by_step: dict[int, list[Exchange]] = {}
        for request, answer in sent:
            if answer.error or answer.abandoned or request.copy_of is not None:
                continue
            self._by_step.setdefault(request.step, []).append((request, answer))
            if request.greedy:
                question = relations.question_of(request)
                self._by_question.setdefault(question, []).append((request, answer))

    def _scores(self, request: SmokeRequest) -> list[Score]:
        score = self._seen.scores.get(request.id)
        if not score or not self._run.server.reference:
            return []
        return [score, *score.more]

    def _is_checked(self, request: SmokeRequest) -> bool:
        """Whether the reference has seen the answer's tokens."""
        may_be = self._hopeful and self._run.server.reference and request.is_scorable
        return bool(self._scores(request)) or (may_be and not self._seen.no_reference)

    def _choice_problems(self, request: SmokeRequest, index: int, choice: Answer) -> Iterator[str]:
        yield from expectations.broken_promises(request, choice)
        yield from logprob_problems(request, choice)
        yield from contract.choice_problems(request, index, choice, self._server)
        yield from tool_call_problems(request, choice)
        yield from piece_problems(request, index, choice)
        for score in self._scores(request)[index : index + 1]:
            yield from self.comparison.add(request, choice, score, index)

    def _own_problems(self, request: SmokeRequest, answer: Answer) -> Iterator[str]:
        if request.kind == RequestKind.COMMAND:
            for name, expected in request.expect.figures.items():
                yield from metric_problems(expected, name, answer.figures.get(name))
            return
        if request.kind == RequestKind.EMBEDDING:
            yield from embedding_problems(request, answer)
            return
        for index, choice in enumerate(answer.choices):
            yield from _numbered(answer, index, self._choice_problems(request, index, choice))
        yield from contract.response_problems(request, answer, self._server)
        yield from sampling_problems(request, self._scores(request))

    def _relation_problems(self, request: SmokeRequest, answer: Answer) -> Iterator[str]:
        margins = self._run.margins
        if request.copy_of is not None:
            original = self._seen.answers.get(request.copy_of)
            if original:
                yield from relations.copy_problems(request, answer, original, margins)
            return
        step = self._by_step[request.step]
        if request.expect.varied and request is step[0][0]:
            yield from relations.sameness_problems(step)
        if not self._is_checked(request):
            same = self._by_question.get(relations.question_of(request), ())
            repeats = [other for asked, other in same if asked is not request]
            yield from relations.repeat_problems(request, answer, repeats, margins)

    def _misses(self, request: SmokeRequest, answer: Answer) -> dict[str, Answer]:
        """Each expectation that was missed, with the choice that missed it."""
        missed: dict[str, Answer] = {}
        for index, choice in enumerate(answer.choices if request.kind.generates else ()):
            garbage = expectations.garbage_signs(request, choice)
            for texts in (garbage, expectations.misses(request, choice, self._markers)):
                missed |= dict.fromkeys(_numbered(answer, index, texts), choice)
        return missed

    def _as_a_whim(
        self, request: SmokeRequest, answer: Answer, missed: dict[str, Answer]
    ) -> Judgement | None:
        """Puts the misses of an otherwise sound answer down to the model, where that is right."""
        choices = missed.values()
        if not all(expectations.may_be_a_whim(request, choice) for choice in choices):
            return None
        # A wrong answer can be the right one to a prompt that the server has added to.
        original = self._requests.get(request.id if request.copy_of is None else request.copy_of)
        if not original or any(score.prompt_differs for score in self._scores(original)):
            return None
        is_proved = not any(expectations.needs_its_text(request, choice) for choice in choices)
        if not self._is_checked(request):
            # A plain copy has no tokens to show, so its original has to stand in.
            if not request.form or not self._is_checked(original):
                return None
            if not relations.say_the_same(answer, self._seen.answers[original.id]):
                if any(any(expectations.garbage_signs(request, choice)) for choice in choices):
                    return None
                is_proved = False
        return Judgement(request, answer, whim=next(iter(missed)), is_proved=is_proved)

    def judge(self, request: SmokeRequest, answer: Answer) -> Judgement:
        """Only an answer that is sound in itself is compared with others."""
        if request.expect.refused:
            return Judgement(request, answer, list(contract.refusal_problems(answer)))
        if answer.error:
            return Judgement(request, answer, [f"failed: {answer.error}"])
        if answer.abandoned:
            return Judgement(request, answer)
        missed, problems = self._misses(request, answer), list(self._own_problems(request, answer))
        whim = self._as_a_whim(request, answer, missed) if missed and not problems else None
        if problems or (missed and not whim):
            return Judgement(request, answer, [*missed, *problems])
        if problems := list(self._relation_problems(request, answer)):
            return Judgement(request, answer, [*missed, *problems])
        return whim or Judgement(request, answer)
