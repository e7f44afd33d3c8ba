"""Scores served tokens in one forward pass of the same model: transformers, CPU, float32."""

import inspect
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from runner import forward, rounding, sampling
from runner.adapter import Adapter
from runner.events import announce
from runner.prompts import picture_urls, prompt_facts
from runner.weights import load_model, must_upcast_by_layer

Json = dict[str, Any]

SECONDS = 900
"""For loading a model, and for each forward pass."""

# What vLLM takes from a model's generation_config.json where a request does not say.
_MODEL_DEFAULTS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
_LIKELIEST = 20
_TOKEN_KINDS = ("token_type_ids", "mm_token_type_ids")


def _generation_config(folder: Path) -> Json:
    path = folder / "generation_config.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


@dataclass
class _Question:
    """One choice of an answer."""

    request: Json
    body: Json
    prompt: list[int]
    tokens: list[int]

    @cached_property
    def key(self) -> str:
        """Questions that have the same one get the same score."""
        body = {**self.body, "stream": 0, "stream_options": 0}
        asked = [self.request["margin"], self.request.get("rounded_passes")]
        return json.dumps([self.prompt, self.tokens, body, asked], sort_keys=True)

    @property
    def targets(self) -> list[int]:
        scores_prompt = self.body.get("prompt_logprobs") is not None or self.body.get("echo")
        return self.prompt[1:] + self.tokens if scores_prompt else self.tokens

    @property
    def row(self) -> forward.Row:
        return forward.Row(self.prompt + self.tokens[:-1], len(self.targets))


def _groups(questions: Iterable[_Question]) -> Iterator[list[_Question]]:
    """Those that can share a forward pass: they have the same adapter, and no pictures."""
    by_adapter: dict[str, list[_Question]] = {}
    for question in questions:
        if picture_urls(question.body):
            yield [question]
        else:
            by_adapter.setdefault(question.body["model"], []).append(question)
    for alike in by_adapter.values():
        for indices in forward.passes([len(each.row.tokens) for each in alike]):
            yield [alike[index] for index in indices]


class Reference:
    def __init__(self, folder: str, adapters: dict[str, Path]) -> None:
        """`adapters` gives the folder of each LoRA adapter by the name that requests use."""
        os.environ["HF_HUB_OFFLINE"] = "1"
        self._model, self._vocabulary = self._load(Path(folder))
        import torch
        from transformers import AutoTokenizer

        self._torch, self._folder = torch, folder
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._adapters = {name: Adapter(self._model, path) for name, path in adapters.items()}
        config = _generation_config(Path(folder))
        self._defaults = {name: config[name] for name in _MODEL_DEFAULTS if config.get(name)}
        ends = config.get("eos_token_id")
        listed = [self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._ends = [token for token in listed if token is not None]

    def _load(self, folder: Path) -> tuple[Any, int]:
        """The model, and the size of its vocabulary."""
        by_layer = must_upcast_by_layer(folder)
        os.environ.update(HIP_VISIBLE_DEVICES="", CUDA_VISIBLE_DEVICES="")
        model = load_model(folder, by_layer=by_layer)
        forward.suit_to_the_cpu(model)
        return model, model.get_input_embeddings().num_embeddings

    def _bans(self, body: Json) -> Json:
        spellings = [
            space + word.lstrip() for word in body.get("bad_words") or () for space in ("", " ")
        ]
        words = [self._tokenizer.encode(text, add_special_tokens=False) for text in spellings]
        return {"words": words, "ends": self._ends}

    def _spell(self, context: list[int], tokens: list[int], body: Json) -> str:
        """Decodes tokens behind the prompt's last ones, which decide on a leading space."""

        def decode(ids: list[int]) -> str:
            skip = body.get("skip_special_tokens", True)
            return str(
                self._tokenizer.decode(
                    ids, skip_special_tokens=skip, clean_up_tokenization_spaces=False
                )
            )

        return decode(context + tokens)[len(decode(context)) :]

    def _pixels(self, body: Json, row: forward.Row) -> Json:
        """The request's pictures, as the model's own processor prepares them."""
        urls = picture_urls(body)
        if not urls:
            return {}
        from transformers import AutoProcessor
        from transformers.image_utils import load_image

        processor = AutoProcessor.from_pretrained(self._folder)
        prepare, options = processor.image_processor, dict(body.get("mm_processor_kwargs", {}))
        # Pixtral's processor has its pictures resized to whole groups of patches.
        if merged := getattr(processor, "spatial_merge_size", None):
            options["patch_size"] = processor.patch_size * merged
        pixels = dict(prepare([[load_image(url) for url in urls]], return_tensors="pt", **options))
        pixels.pop("num_crops", None)  # Only the prompt's text depends on it.
        # Some models place or mask a picture's tokens differently, and must be told which they are.
        given = self._torch.tensor([row.tokens])
        for name in {*_TOKEN_KINDS} & {*inspect.signature(self._model.forward).parameters}:
            pixels[name] = (given == self._model.config.image_token_id).long()
        return pixels

    def _logits(self, rows: Sequence[forward.Row], pixels: Json) -> list[Any]:
        return forward.logits_of(self._model, rows, pixels)

    def _score(self, question: _Question, logits: Any, pixels: Json) -> Json:
        request, body, targets = question.request, question.body, question.targets
        prompt, tokens = question.prompt, question.tokens
        logprobs = logits.log_softmax(-1)
        of_targets = logprobs[range(len(targets)), targets].tolist()
        start = len(targets) - len(tokens)
        scores = sampling.steered(logits[start:], prompt, tokens, body, self._bans(body))
        score = {
            "prompt_logprobs": of_targets[:start],
            "logprobs": of_targets[start:],
            "likeliest": logprobs[start:].topk(_LIKELIEST).values.tolist(),
            "gaps": (scores.max(-1).values - scores[range(len(tokens)), tokens]).tolist(),
            "ends": [position for position, token in enumerate(tokens) if token in self._ends],
            "text": self._spell(prompt[-8:], tokens, body),
            "text_before_last": self._spell(prompt[-8:], tokens[:-1], body),
        }
        if body["temperature"]:
            score |= sampling.draws(scores, tokens, body, request["margin"])
        if passes := request.get("rounded_passes"):
            moved = rounding.measure(
                self._model,
                lambda: self._logits([question.row], pixels)[0],
                logits,
                targets,
                passes,
            )
            score |= {"prompt_rounding": moved[:start], "rounding": moved[start:]}
        return score

    def _score_together(self, group: list[_Question]) -> dict[str, Json]:
        first = group[0]
        for name, adapter in self._adapters.items():
            adapter.active = name == first.body["model"]
        with self._torch.inference_mode():
            pixels = self._pixels(first.body, first.row)
            logits = self._logits([each.row for each in group], pixels)
            return {
                each.key: self._score(each, own, pixels)
                for each, own in zip(group, logits, strict=True)
            }

    def _questions(self, request: Json, choices: list[Json]) -> list[_Question]:
        body = {"temperature": 1, **self._defaults, **request["extras"], **request["body"]}
        return [_Question(request, body, c["prompt_token_ids"], c["token_ids"]) for c in choices]

    def _is_possible(self, question: _Question) -> bool:
        return all(0 <= token < self._vocabulary for token in question.prompt + question.tokens)

    def scores(self, answers: list[Json]) -> Iterator[list[Json]]:
        """For each answer, its view of each choice: of the tokens, the text and the prompt."""
        asked = [self._questions(each["request"], each["choices"]) for each in answers]
        distinct = {each.key: each for own in asked for each in own if self._is_possible(each)}
        scored: dict[str, Json] = {}
        for group in _groups(distinct.values()):
            announce("scoring with the reference", SECONDS)
            scored |= self._score_together(group)
        for own in asked:
            yield [
                scored[each.key] | prompt_facts(self._tokenizer, each.request, index, each.prompt)
                if each.key in scored
                else {"impossible": True}
                for index, each in enumerate(own)
            ]
