"""Runs vLLM's real functions for schema masks under n-gram speculation, inside an image.

The scheduler's side lays out the masks, the worker trims its drafts, and the masks are applied.
The grammars are xgrammar's. Stand-ins take the place of the engine's configuration and the batch.
"""

import json

PATCHED_FILES = ("vllm/v1/spec_decode/ngram_proposer_gpu.py", "vllm/v1/structured_output/utils.py")

_PROGRAM = """
import json
from types import SimpleNamespace as Fields
from unittest.mock import MagicMock

import torch, xgrammar
from vllm.v1.spec_decode.ngram_proposer_gpu import update_scheduler_for_invalid_drafts
from vllm.v1.structured_output import StructuredOutputManager, utils
from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar
from vllm.v1.structured_output.utils import apply_grammar_bitmask

utils.PIN_MEMORY = False
LETTERS, REQUESTS, SCHEDULED = list("abcdefghijkl."), ["abcd", "efgh", "ijkl"], 3
compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(LETTERS, stop_token_ids=[12]))

def request(word):
    compiled = compiler.compile_regex(word)
    matcher = xgrammar.GrammarMatcher(compiled)
    grammar = XgrammarGrammar(vocab_size=len(LETTERS), matcher=matcher, ctx=compiled)
    return MagicMock(structured_output_request=MagicMock(grammar=grammar))

def allowed(matches):
    "By request, the letters that each position may sample, given how many drafts matched."
    config = MagicMock(num_speculative_tokens=SCHEDULED)
    config.speculative_config.num_speculative_tokens = SCHEDULED
    config.scheduler_config.max_num_seqs, config.model_config.is_diffusion = 4, False
    manager = StructuredOutputManager(config)
    manager.backend = Fields(
        allocate_token_bitmask=lambda rows: xgrammar.allocate_token_bitmask(rows, len(LETTERS))
    )
    drafts = {
        word: [LETTERS.index(letter) for letter in word[:count]] + [-1] * (SCHEDULED - count)
        for word, count in zip(REQUESTS, matches)
    }
    masks = manager.grammar_bitmask({word: request(word) for word in REQUESTS}, REQUESTS, drafts)
    step = Fields(
        scheduled_cached_reqs=Fields(req_ids=REQUESTS),
        scheduled_spec_decode_tokens=dict(drafts),
        num_scheduled_tokens=dict.fromkeys(REQUESTS, 1 + SCHEDULED),
        total_num_scheduled_tokens=3 * (1 + SCHEDULED),
    )
    places = {word: index for index, word in enumerate(REQUESTS)}
    update_scheduler_for_invalid_drafts(MagicMock(), torch.tensor(matches), step, places)
    logits = torch.zeros(step.total_num_scheduled_tokens, len(LETTERS))
    output = Fields(structured_output_request_ids=REQUESTS, grammar_bitmask=masks)
    apply_grammar_bitmask(step, output, Fields(req_ids=REQUESTS), logits)
    rows = iter("".join(l for l, x in zip(LETTERS, row) if x == 0) for row in logits)
    return [[next(rows) for _ in range(1 + count)] for count in matches]

print(json.dumps([allowed(matches) for matches in ([0, 0, 0], [1, 0, 2], [3, 3, 3])]))
"""
ANYTHING = "abcdefghijkl."
RIGHT = [
    [["a"], ["e"], ["i"]],
    [["a", "b"], ["e"], ["i", "j", "k"]],
    [list("abcd"), list("efgh"), list("ijkl")],
]


def _allowed(engine, image, files):
    done = engine.run(image, ["python", "-c", _PROGRAM], files, timeout=600)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def assert_cured(engine, image, source, site_packages):
    """The image masks every request. With the release's own two files put back, it does not."""
    original = {f"{site_packages}/{path}": (source / path).read_bytes() for path in PATCHED_FILES}
    no_match, some_match, all_match = _allowed(engine, image, original)
    assert no_match == [["a"], [ANYTHING], [ANYTHING]]
    assert some_match != RIGHT[1]
    assert all_match == RIGHT[2]
    assert _allowed(engine, image, {}) == RIGHT
