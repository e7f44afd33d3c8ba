"""Goes into an exported job's runner, so that the reference scores on the card, in float32."""

import fcntl
import math
import multiprocessing
import os

from runner import events, main, reference, scoring
from runner.shared_card import LONG_WAIT, lock, take_a_slot

_ANSWERS_A_PROCESS = 800
_NARROW_PARAMETERS = 10**7


def load_on_the_card(*arguments, load=reference.load_model, **keywords):
    model = load(*arguments, **keywords)
    if model.num_parameters() < _NARROW_PARAMETERS:
        return model
    import torch
    from transformers.integrations import sdpa_attention

    take_a_slot()
    torch.backends.cudnn.allow_tf32 = False
    # With shared heads, torch would hold a score for each pair of tokens.
    sdpa_attention.use_gqa_in_sdpa = lambda *_, **__: False
    return model.cuda()


class OnTheCard(reference.Reference):
    def _pixels(self, body, given):
        with self._torch.device("cpu"):
            pixels = super()._pixels(body, given)
        return {name: each.to(self._model.device) for name, each in pixels.items()}

    def _score(self, *arguments):
        if self._model.device.type == "cuda":
            events.announce("waiting for the card", LONG_WAIT)
            with lock("quiet", fcntl.LOCK_SH):
                pass
        with self._torch.device(self._model.device):
            return super()._score(*arguments)


def emit_whole(event, emit=events.emit, **fields):
    """A pipe would mix the long lines of several processes."""
    with lock(f"output-{os.getppid()}", fcntl.LOCK_EX):
        emit(event, **fields)


def score_a_part(*batch):
    import torch

    torch.cuda.init()  # The reference hides the card from whatever starts later.
    reference.load_model, scoring.Reference = load_on_the_card, OnTheCard
    events.emit = scoring.emit = emit_whole
    scoring.score_answers(*batch)


def score_in_parts(model, adapter, answers):
    count = math.ceil(len(answers) / _ANSWERS_A_PROCESS)
    size, fork = math.ceil(len(answers) / count), multiprocessing.get_context("fork")
    parts = [
        fork.Process(target=score_a_part, args=(model, adapter, answers[n : n + size]))
        for n in range(0, len(answers), size)
    ]
    for part in parts:
        part.start()
    for part in parts:
        part.join()


main.score_answers = score_in_parts
