"""Compares a server's tokens and log-probabilities with the reference's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from statistics import median_low

from rocm_images.smoke.judge import allowance
from rocm_images.smoke.judge.answers import quote
from rocm_images.smoke.judge.spelling import ending_problems, text_problems
from rocm_images.smoke.observed import Answer, Score
from rocm_images.smoke.scenarios.model import Margins
from rocm_images.smoke.scenarios.traffic import RequestKind, SmokeRequest

# A mean over fewer tokens than this is as noisy as a single token.
_TOKENS_FOR_A_MEAN = 32
_TOKENS_FOR_A_MEDIAN = 8
# Even in a vocabulary of 200,000, one draw in five million lands this far below the best token.
_UNLIKELY_NATS = 28
# A healthy sampler's draws fit another temperature this much better once in a million answers.
_MISFIT_NATS = 16


def _drifts(request: SmokeRequest, answer: Answer, score: Score) -> list[float]:
    pairs = zip(score.logprobs, answer.logprobs, strict=False)
    if request.is_constrained:
        # Ruling tokens out can only make the others likelier.
        return [max(0.0, reference - served) for reference, served in pairs]
    return [abs(reference - served) for reference, served in pairs]


def _is_forced(request: SmokeRequest) -> bool:
    """Whether tokens are chosen in a way that the reference does not follow."""
    return request.is_constrained or "thinking_token_budget" in request.body


def _gaps(request: SmokeRequest, score: Score) -> list[float]:
    """How far each token trails the best one, beyond what sampling explains."""
    if _is_forced(request):
        return []
    by_chance = _UNLIKELY_NATS * request.body.get("temperature", 1)
    return [max(gap - by_chance, 0.0) for gap in score.gaps]


def _runner_up_problems(
    request: SmokeRequest, answer: Answer, score: Score, leeways: Sequence[float], margin: float
) -> Iterator[str]:
    # A completion lists tokens by their text, so it can list fewer than were asked for.
    asked = int(request.sent.get("top_logprobs") or request.sent.get("logprobs") or 0)
    positions = zip(answer.tops, score.likeliest, score.logprobs, leeways, strict=False)
    for position, (top, likeliest, served, leeway) in enumerate(positions, 1):
        allowed = max(leeway, 2 * margin)
        for value in top:
            if min(abs(value - each) for each in [*likeliest[:asked], served]) > allowed:
                yield f"at token {position} lists a token at {value:.3f}, as the reference does not"
                return


def _beyond(values: Sequence[float], allowed: Sequence[float]) -> int | None:
    """The position that is furthest beyond what is allowed there, if any is."""
    pairs = enumerate(zip(values, allowed, strict=False))
    over = [i for i, (value, most) in pairs if not value <= most]  # NaN is beyond.
    return max(over, key=lambda i: values[i] - allowed[i], default=None)


def _prompt_problems(
    request: SmokeRequest, answer: Answer, score: Score, allowed: Sequence[float]
) -> Iterator[str]:
    if score.prompt_has is not None:
        yield f"is to a prompt with {score.prompt_has!r} in place of {score.prompt_lacks!r}"
    elif score.prompt_lacks:
        yield f"is to a prompt that lacks {score.prompt_lacks!r}"
    echoes_them = request.kind == RequestKind.COMPLETION and request.body.get("echo")
    if request.body.get("prompt_logprobs") is None and not echoes_them:
        return
    served, wanted = answer.prompt_logprobs, score.prompt_logprobs
    if request.expect.withholds == "prompt-logprobs":
        wanted = []
    if len(served) != len(wanted):
        yield f"has {len(served)} log-probabilities for its prompt, not {len(wanted)}"
        return
    drifts = [abs(a - b) for a, b in zip(served, wanted, strict=True)]
    if (worst := _beyond(drifts, allowed)) is not None:
        yield (
            f"differs from the reference in a log-probability of its prompt by {drifts[worst]:.3f} "
            f"(allowed {allowed[worst]:.3g})"
        )


def sampling_problems(request: SmokeRequest, scores: Sequence[Score]) -> Iterator[str]:
    """Says where the draws of all choices do not fit the request's temperature and filters."""
    if _is_forced(request):
        return
    # A healthy sampler stays within a share of the probability by that share to the power of draws.
    reach = max((score.reach for score in scores), default=1)
    draws = sum(len(score.logprobs) for score in scores)
    if reach**draws < math.exp(-_MISFIT_NATS):
        yield f"drew {draws} times from only {reach:.0%} of the probability that its filters keep"
    totals = [sum(column) for column in zip(*(score.misfit for score in scores), strict=False)]
    if totals and max(totals) > _MISFIT_NATS:
        how = "less" if totals.index(max(totals)) < len(totals) / 2 else "more"
        yield f"was drawn {how} freely than its temperature allows (by {max(totals):.0f} nats)"


@dataclass
class ReferenceComparison:
    """Gathers the differences over one scenario's answers."""

    margins: Margins
    hopeful: bool = False
    """Rounding that the reference has not measured is taken to be as large as any may be."""
    batches: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """For each request, its wave and step, if each such batch has to agree by itself."""
    by_batch: dict[tuple[int, int], list[float]] = field(default_factory=dict)
    own_drift: float = 0
    """The sum of the drifts that rounding gave the reference itself."""
    drifts: list[float] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    answers: int = 0

    def _rounding(self, measured: Sequence[float]) -> Iterator[float]:
        return chain(measured, repeat(math.inf if self.hopeful else 0))

    def _allowed_in_prompt(self, score: Score) -> list[float]:
        margins = self.margins
        pairs = zip(score.prompt_logprobs, self._rounding(score.prompt_rounding), strict=False)
        return [
            allowance.allowed_drift(
                margins, logprob, allowance.prompt_leeway(margins, logprob, moved)
            )
            for logprob, moved in pairs
        ]

    def _filter_problems(self, request: SmokeRequest, score: Score) -> Iterator[str]:
        rounding = list(islice(self._rounding(score.rounding), len(score.logprobs)))
        for position, below in () if _is_forced(request) else score.below_filters:
            if below > allowance.measured_leeway(
                self.margins, self.margins.token, rounding[position]
            ):
                yield f"at token {position + 1} drew one that top_k, top_p or min_p rules out"
                return

    def add(
        self, request: SmokeRequest, answer: Answer, score: Score, index: int = 0
    ) -> Iterator[str]:
        """Takes in one choice, and says where it departs from the reference."""
        self.answers += 1
        if score.impossible:
            yield "holds a token that is not in the model's vocabulary"
            return
        drifts, gaps = _drifts(request, answer, score), _gaps(request, score)
        self.drifts += filter(math.isfinite, drifts)
        self.gaps += filter(math.isfinite, gaps)
        if batch := self.batches.get(request.id):
            self.by_batch.setdefault(batch, []).extend(filter(math.isfinite, drifts))
        leeways, allowed_drifts = [], []
        likeliest = chain(score.likeliest, repeat([]))
        rounding = self._rounding(score.rounding)
        for logprob, rivals, moved in zip(score.logprobs, likeliest, rounding, strict=False):
            leeways.append(allowance.token_leeway(self.margins, rivals, moved))
            allowed_drifts.append(allowance.allowed_drift(self.margins, logprob, leeways[-1]))
            self.own_drift += allowance.drift_from(logprob, moved)
        trails = "trails the reference's choice"
        if not request.greedy:
            trails += ", beyond chance,"
        for values, allowed, what in (
            (gaps, leeways, trails),
            (drifts, allowed_drifts, "differs from the reference in log-probability"),
        ):
            if (worst := _beyond(values, allowed)) is not None:
                yield (
                    f"at token {worst + 1} {what} by {values[worst]:.3f} "
                    f"(allowed {allowed[worst]:.3g}): {quote(answer.text)}"
                )
                break
        if not request.is_constrained:
            yield from _runner_up_problems(request, answer, score, leeways, self.margins.token)
        yield from self._filter_problems(request, score)
        yield from _prompt_problems(request, answer, score, self._allowed_in_prompt(score))
        yield from text_problems(request, index, answer, score)
        yield from ending_problems(request, answer, score)

    @property
    def mean(self) -> float:
        return sum(self.drifts) / max(1, len(self.drifts))

    def overall_problems(self) -> Iterator[str]:
        allowed = allowance.allowed_mean(self.margins, self.own_drift / max(1, len(self.drifts)))
        if len(self.drifts) >= _TOKENS_FOR_A_MEAN and self.mean > allowed:
            yield (
                f"log-probabilities differ from the reference by {self.mean:.3f} on average "
                f"(allowed {allowed:.3g})"
            )
            return
        # A wide batch would hide a fault that only a picture or a long prompt brings out.
        for (_, step), drifts in self.by_batch.items():
            if len(drifts) < _TOKENS_FOR_A_MEDIAN:
                continue
            median, most = median_low(drifts), allowance.allowed_median(allowed, len(drifts))
            if median > most:
                yield (
                    f"in step {step + 1}, most of {len(drifts)} log-probabilities differ from the "
                    f"reference by {median:.3f} or more (allowed {most:.3g})"
                )

    def summary(self) -> dict[str, float]:
        return {
            "answers": self.answers,
            "tokens": len(self.drifts),
            "largest_gap": round(max(self.gaps, default=0), 5),
            "largest_difference": round(max(self.drifts, default=0), 5),
            "mean_difference": round(self.mean, 5),
        }
