"""What a request's sampling fields make of a model's logits, by the API's definitions."""

import math
from typing import Any

Json = dict[str, Any]

# Temperatures, as multiples of the wanted one, that a faulty sampler's draws would fit better.
_OTHER_TEMPERATURES = (0.5, 0.71, 1.41, 2.0)
_MOST_LEEWAY = 2
"""A low temperature magnifies rounding, until the draws say nothing of the temperature."""


def steered(logits: Any, prompt: list[int], tokens: list[int], body: Json, bans: Json) -> Any:
    """The scores that each token was chosen from, after masks, biases and penalties.

    A served token is never masked: the host sees for itself that a forbidden one was served.
    """
    scores = logits.clone()
    for token, bias in (body.get("logit_bias") or {}).items():
        scores[:, int(token)] += max(-100, min(100, bias))
    repetition = body.get("repetition_penalty", 1)
    for position, row in enumerate(scores):
        earlier, served = tokens[:position], tokens[position]
        if repetition != 1:
            seen = sorted({*prompt, *earlier})
            row[seen] = (row[seen] / repetition).where(row[seen] > 0, row[seen] * repetition)
        for token in set(earlier):
            row[token] -= body.get("presence_penalty", 0)
            row[token] -= body.get("frequency_penalty", 0) * earlier.count(token)
        banned = {word[-1] for word in bans["words"] if _ends_with(earlier, word[:-1])}
        if position < body.get("min_tokens", 0):
            banned |= {*bans["ends"], *(body.get("stop_token_ids") or ())}
        row[sorted(banned - {served})] = -math.inf
        if body.get("allowed_token_ids"):
            allowed = sorted({*body["allowed_token_ids"], served})
            kept = row[allowed]
            row.fill_(-math.inf)
            row[allowed] = kept
    return scores


def _ends_with(tokens: list[int], ending: list[int]) -> bool:
    return not ending or tokens[-len(ending) :] == ending


def _min_p_cutoff(ranked: Any, body: Json) -> Any:
    return ranked[0] + math.log(body["min_p"])


def _kept(ranked: Any, body: Json, slack: float = 0) -> int:
    """How many of the scores, best first and over the temperature, min_p, top_k and top_p keep."""
    count = len(ranked)
    if body.get("min_p", 0) > 0:
        count = int((ranked >= _min_p_cutoff(ranked, body)).sum())
    if body.get("top_k", 0) > 0:
        count = min(count, body["top_k"])
    if body.get("top_p", 1) < 1:
        mass = ranked[:count].softmax(-1).cumsum(-1)
        count = min(count, int((mass < body["top_p"] + slack).sum()) + 1)
    return count


def _lowest_allowed(ranked: Any, body: Json, slack: float) -> Any:
    """The score that a token has to reach. min_p sets one itself, and the others set a rank."""
    count = _kept(ranked, body, slack)
    if body.get("min_p", 0) > 0 and count == _kept(ranked, {"min_p": body["min_p"]}):
        return _min_p_cutoff(ranked, body)
    return ranked[count - 1]


def _fits_better(pool: Any, served: Any) -> list[float]:
    """How much likelier the draw is at each other temperature, as a log of the ratio."""

    def logprob(factor: float) -> float:
        return float(served / factor - (pool / factor).logsumexp(-1))

    return [logprob(factor) - logprob(1) for factor in _OTHER_TEMPERATURES]


def draws(scores: Any, tokens: list[int], body: Json, margin: float) -> Json:
    """Sets sampled tokens against the distribution that they should have been drawn from.

    `excluded` holds the positions of tokens that the filters rule out even if the server's scores
    are off by `margin`. `misfit` sums, for each other temperature, the log of the likelihood ratio.
    `reach` is the most, at any position, of the probability of the served token and likelier ones.
    """
    temperature = body["temperature"]
    leeway = margin / temperature
    excluded = []
    reach = 0.0
    misfit = [0.0] * len(_OTHER_TEMPERATURES)
    for position, row in enumerate(scores / temperature):
        served, ranked = row[tokens[position]], row.sort(descending=True).values
        if served + leeway < _lowest_allowed(ranked, body, min(leeway / 4, 0.2)):
            excluded.append(position)
        pool = ranked[: max(_kept(ranked, body), int((ranked >= served).sum()))]
        if leeway < _MOST_LEEWAY:
            misfit = [a + b for a, b in zip(misfit, _fits_better(pool, served), strict=True)]
        reach = max(reach, float(pool.softmax(-1)[pool + leeway >= served].sum()))
    return {"excluded": excluded, "misfit": misfit, "reach": reach}
