"""Goes into an exported job's runner, so that the reference scores on the card, in float32."""

import fcntl
import importlib
import math
import multiprocessing
import os
import sys

from runner import events, main, reference, scoring
from runner.forks import REFERENCE_IMPORTS
from runner.shared_card import LONG_WAIT, lock, reserve_memory

_ANSWERS_A_PROCESS, _PROCESSES = 3000, 6
_NARROW_PARAMETERS = 10**7
_WORKING_GIB = 3


def load_on_the_card(*arguments, load=reference.load_model, **keywords):
    model = load(*arguments, **keywords)
    if model.num_parameters() < _NARROW_PARAMETERS:
        return model
    import torch
    from transformers.integrations import sdpa_attention

    reserve_memory(model.get_memory_footprint() / 2**30 + _WORKING_GIB)
    torch.backends.cudnn.allow_tf32 = False
    # With shared heads, torch would hold a score for each pair of tokens.
    sdpa_attention.use_gqa_in_sdpa = lambda *_, **__: False
    return model.cuda()


class OnTheCard(reference.Reference):
    def _pixels(self, body, row):
        with self._torch.device("cpu"):
            pixels = super()._pixels(body, row)
        return {name: each.to(self._model.device) for name, each in pixels.items()}

    def _score_together(self, *arguments):
        if self._model.device.type == "cuda":
            events.announce("waiting for the card", LONG_WAIT)
            with lock("quiet", fcntl.LOCK_SH):
                pass
        with self._torch.device(self._model.device):
            return super()._score_together(*arguments)


def emit_whole(event, emit=events.emit, **fields):
    """A pipe would mix the long lines of several processes."""
    with lock(f"output-{os.getppid()}", fcntl.LOCK_EX):
        emit(event, **fields)


def score_a_part(*batch):
    import torch

    torch.cuda.init()  # The reference hides the card from whatever starts later.
    torch.set_num_threads(2)
    reference.load_model, scoring.Reference = load_on_the_card, OnTheCard
    events.emit = scoring.emit = emit_whole
    scoring.score_answers(*batch)


def score_side_by_side(job):
    sys.modules["vllm"] = None
    for module in REFERENCE_IMPORTS:
        importlib.import_module(module)
    batches, parts = job["to_score"], []
    for batch in batches:
        answers = batch["answers"]
        count = math.ceil(len(answers) / _ANSWERS_A_PROCESS * max(1, 4 / len(batches)))
        size = math.ceil(len(answers) / count)
        pieces = (answers[n : n + size] for n in range(0, len(answers), size))
        parts += ((batch["model"], batch["adapter"], piece) for piece in pieces)
    with multiprocessing.get_context("fork").Pool(_PROCESSES, maxtasksperchild=1) as pool:
        pool.starmap(score_a_part, parts, chunksize=1)


main.score_batches = score_side_by_side
