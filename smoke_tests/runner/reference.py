"""Scores served tokens in one forward pass of the same model: transformers, CPU, float32."""

import json
import math
import os
import re
import struct
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_BYTES_PER_WEIGHT = 6  # float32, and room to convert and to run


class CannotRunError(Exception):
    """The reference does not suit this model or this machine."""


def _weight_count(file: Path) -> int:
    with file.open("rb") as stream:
        header = json.loads(stream.read(struct.unpack("<Q", stream.read(8))[0]))
    return sum(math.prod(entry["shape"]) for entry in header.values() if "shape" in entry)


def _check_suits(folder: Path) -> None:
    if "quantization_config" in json.loads((folder / "config.json").read_text()):
        raise CannotRunError("the model is quantised")
    needed = _BYTES_PER_WEIGHT * sum(map(_weight_count, folder.glob("*.safetensors")))
    meminfo = Path("/proc/meminfo")
    free = re.search(r"MemAvailable: *(\d+)", meminfo.read_text()) if meminfo.exists() else None
    if free and needed > int(free[1]) * 1024:
        raise CannotRunError(f"it needs {needed / 2**30:.0f} GiB of free memory")


def _penalised(logits: Any, prompt: list[int], tokens: list[int], body: Json) -> Any:
    """The scores that greedy decoding chose from, by the OpenAI API's and vLLM's definitions."""
    scores = logits.clone()
    repetition = body.get("repetition_penalty", 1)
    for position, row in enumerate(scores):
        earlier = tokens[:position]
        if repetition != 1:
            seen = sorted({*prompt, *earlier})
            row[seen] = (row[seen] / repetition).where(row[seen] > 0, row[seen] * repetition)
        for token in set(earlier):
            row[token] -= body.get("presence_penalty", 0)
            row[token] -= body.get("frequency_penalty", 0) * earlier.count(token)
    return scores


class Reference:
    def __init__(self, folder: str) -> None:
        _check_suits(Path(folder))
        os.environ.update(HIP_VISIBLE_DEVICES="", CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1")
        try:
            import torch
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError as error:
            raise CannotRunError(f"{error.name or 'transformers'} is not installed") from error
        self._torch = torch
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForCausalLM.from_pretrained(folder).float().eval()
        self._scored: dict[str, Json] = {}

    def _score(self, prompt: list[int], tokens: list[int], body: Json) -> Json:
        vocabulary = self._model.get_input_embeddings().num_embeddings
        if not all(0 <= token < vocabulary for token in prompt + tokens):
            return {"impossible": True}
        with self._torch.inference_mode():
            given = self._torch.tensor([prompt + tokens[:-1]])
            output = self._model(given, use_cache=False, logits_to_keep=len(tokens))
            logits = output.logits[0, -len(tokens) :]
            served = (list(range(len(tokens))), tokens)
            scores = _penalised(logits, prompt, tokens, body)
            return {
                "logprobs": logits.log_softmax(-1)[served].tolist(),
                "gaps": (scores.max(-1).values - scores[served]).tolist(),
                "text": self._tokenizer.decode(
                    tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
                ),
            }

    def score(self, prompt: list[int], tokens: list[int], body: Json) -> Json:
        """Per served token: its log-probability, and how far it trails the best token."""
        key = json.dumps([prompt, tokens, body])
        if key not in self._scored:
            self._scored[key] = self._score(prompt, tokens, body)
        return self._scored[key]
