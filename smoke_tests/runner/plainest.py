"""The reference for an architecture that transformers lacks: the image's vLLM, at its plainest.

Each position gets a forward pass of its whole prefix, alone and in eager mode. So no batch, graph,
cached prefix, decode step or AITER kernel has a part in it. A fault that both paths share passes.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.forward import Row
from runner.miniatures import vocabulary
from runner.reference import Reference
from runner.responses import Json
from runner.scoring import report_failure, report_scores

SEEDED = ("--load-format=seeded", "--worker-extension-cls=smoke_seeded.Extension")

# These say what the model is and how much room it has. The server's other flags are under test.
_KEPT = (
    "--dtype",
    "--max-model-len",
    "--language-model-only",
    "--gpu-memory-utilization",
    "--kv-cache-memory-bytes",
)
_PLAINEST = (
    "--enforce-eager",
    "--no-enable-prefix-caching",
    "--no-async-scheduling",
    "--max-num-seqs=1",
    "--logprobs-mode=raw_logits",
    "--max-logprobs=-1",
)


class Unscored:
    """The answers that this reference is to score, kept until their server has ended."""

    def __init__(self, questions: list[Json]) -> None:
        self._questions = {each["id"]: each for each in questions}
        self.answers: list[Json] = []

    def add(self, request_id: int, answer: Json) -> None:
        choices = [answer, *answer.get("more", ())]
        has_tokens = all(c.get("token_ids") and c.get("prompt_token_ids") for c in choices)
        if request_id in self._questions and has_tokens:
            self.answers.append({"request": self._questions[request_id], "choices": choices})


def leave_rocm_settings_out() -> None:
    """Call it before the reference's process starts, since vLLM reads some as it is imported."""
    for name in [name for name in os.environ if name.startswith("VLLM_ROCM_")]:
        del os.environ[name]
    os.environ.update(VLLM_ROCM_USE_AITER="0", VLLM_ENABLE_V1_MULTIPROCESSING="0")


class PlainestPath(Reference):
    def __init__(self, folder: str, server_flags: Sequence[str]) -> None:
        self._flags = [flag for flag in server_flags if flag.partition("=")[0] in _KEPT]
        super().__init__(folder, {})

    def _load(self, folder: Path) -> tuple[Any, int]:
        from vllm import LLM, EngineArgs
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
        given = vars(parser.parse_args([f"--model={folder}", *self._flags, *SEEDED, *_PLAINEST]))
        whole_prompts = {"max_num_batched_tokens": given["max_model_len"]}
        return LLM(**given | whole_prompts), vocabulary.SIZE

    def _logits(self, rows: Sequence[Row], pixels: Json) -> list[Any]:
        return [self._last_positions(*row) for row in rows]

    def _last_positions(self, tokens: list[int], kept: int) -> Any:
        from vllm import SamplingParams

        ends = range(len(tokens) - kept + 1, len(tokens) + 1)
        prefixes = [{"prompt_token_ids": tokens[:end]} for end in ends]
        asked = SamplingParams(max_tokens=1, temperature=0, logprobs=-1, detokenize=False)
        answers = self._model.generate(prefixes, asked, use_tqdm=False)
        rows = (answer.outputs[0].logprobs[0] for answer in answers)
        return self._torch.tensor(
            [[row[n].logprob for n in range(vocabulary.SIZE)] for row in rows]
        )


def score_answers(folder: str, server_flags: Sequence[str], answers: list[Json]) -> None:
    with report_failure(answers):
        report_scores(PlainestPath(folder, server_flags), answers)
