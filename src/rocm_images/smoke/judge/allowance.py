"""How far rounding may move a served token from the reference, position by position."""

import math
from collections.abc import Sequence

from rocm_images.smoke.scenarios.model import Margins

_WHERE_UNSURE = 0.5
"""The share by which the margin grows where no token stands out."""
_UNLIKELY_NATS = 40
"""A prompt's token this unlikely doubles the margin, as its logit is far from the others."""
_WHERE_SURE = 1 / 8
"""The share of the margin that is left for a token that the reference is certain of."""
_DEVIATIONS = 5
_MEANS = 2
_FOR_FEW = 1.5
# No measured rounding excuses more than this many margins. At a rare position, such as where a
# model tires of a forced repetition, transformers itself differs by six margins in bfloat16.
_WIDEST_TOKEN, _WIDEST_MEAN = 10, 3


def measured_leeway(margins: Margins, usual: float, rounding: float) -> float:
    """`rounding` is what the reference measured at this position, or 0."""
    return max(usual, min(_DEVIATIONS * rounding, _WIDEST_TOKEN * margins.token))


def token_leeway(margins: Margins, likeliest: Sequence[float], rounding: float) -> float:
    """How far a generated token's logit may be off against its rivals'."""
    doubt = 1 - sum(math.exp(2 * logprob) for logprob in likeliest) if likeliest else 0
    usual = margins.token * (1 + _WHERE_UNSURE * doubt)
    return measured_leeway(margins, usual, rounding)


def prompt_leeway(margins: Margins, logprob: float, rounding: float) -> float:
    """The same for a token of a prompt, which the model did not choose."""
    usual = 2 * margins.token * (1 + min(-logprob / _UNLIKELY_NATS, 1))
    return measured_leeway(margins, usual, rounding)


def drift_from(logprob: float, shift: float) -> float:
    """How far a log-probability moves at most when its logit shifts. A sure one hardly moves."""
    return math.log1p(-math.expm1(min(logprob, 0)) * math.expm1(min(shift, 700)))


def allowed_drift(margins: Margins, logprob: float, leeway: float) -> float:
    return max(_WHERE_SURE * margins.token, drift_from(logprob, leeway))


def allowed_mean(margins: Margins, own_mean: float) -> float:
    """`own_mean` is the mean drift that rounding gave the reference itself, or 0."""
    return max(margins.mean, min(_MEANS * own_mean, _WIDEST_MEAN * margins.mean))


def allowed_median(mean: float, tokens: int) -> float:
    """`mean` is what is allowed on average. The median of a few tokens strays further."""
    return mean * (1 + _FOR_FEW / math.sqrt(tokens))
