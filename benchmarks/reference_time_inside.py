"""Scores seeded answers to a miniature's requests. reference_time.py runs it.

python reference_time_inside.py CONFIG_FILE REQUESTS_FILE [COMPARE]
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from runner import forward, miniatures
from runner.events import announce, emit
from runner.prompts import picture_urls, rendered
from runner.reference import SECONDS, Reference

Json = dict[str, Any]

_LETTERS = range(40, 92)


def _answers(folder: Path, requests: list[Json]) -> Iterator[Json]:
    tokenizer, chance = AutoTokenizer.from_pretrained(folder), random.Random(0)
    for request in requests:
        body = request["extras"] | request["body"]
        if picture_urls(body):
            continue
        prompt = body.get("prompt", "")
        prompts = prompt if isinstance(prompt, list) and isinstance(prompt[0], str) else [prompt]
        choices = [
            {
                "prompt_token_ids": rendered(tokenizer, body, each),
                "token_ids": chance.choices(_LETTERS, k=body["max_tokens"]),
            }
            for each in prompts
            for _ in range(body.get("n", 1))
        ]
        yield {"request": request, "choices": choices}


def _timed(reference: Reference, answers: list[Json]) -> tuple[float, list[float]]:
    started = time.monotonic()
    scores = [each for choices in reference.scores(answers) for each in choices]
    logprobs = [n for each in scores for n in (*each["prompt_logprobs"], *each["logprobs"])]
    return time.monotonic() - started, logprobs


def _most_gibibytes() -> float:
    """The most that this process has held since the last call."""
    status = Path("/proc/self/status").read_text()
    Path("/proc/self/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def _measure(lent: Path, requests: list[Json], folder: Path, *, compares: bool) -> None:
    started = time.monotonic()
    miniatures.write(lent, folder, dequantised=True)
    reference = Reference(str(folder), {})
    found: Json = {"loading": time.monotonic() - started}
    answers = list(_answers(folder, requests))
    choices = [choice for answer in answers for choice in answer["choices"]]
    found["tokens"] = sum(len(tokens) for choice in choices for tokens in choice.values())
    _most_gibibytes()
    found["scoring"], together = _timed(reference, answers)
    found["memory"] = _most_gibibytes()
    if compares:
        forward.TOKENS_A_PASS, forward.LARGE_MATRIX = 0, sys.maxsize
        forward.suit_to_the_cpu = lambda model: None
        del reference
        found["singly"], singly = _timed(Reference(str(folder), {}), answers)
        found["difference"] = max(abs(a - b) for a, b in zip(together, singly, strict=True))
    emit("timed", **found)


if __name__ == "__main__":
    announce("loading the reference", SECONDS)
    config, asked, *compare = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        _measure(
            config.parent, json.loads(asked.read_text()), Path(scratch), compares=bool(compare)
        )
    emit("done")
