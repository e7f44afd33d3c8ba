"""Scores served tokens in one forward pass of the same model: transformers, CPU, float32."""

import inspect
import json
import os
from functools import partial
from pathlib import Path
from typing import Any

from runner import rounding, sampling
from runner.adapter import Adapter
from runner.prompts import picture_urls, prompt_facts
from runner.weights import load_model, must_upcast_by_layer

Json = dict[str, Any]

# What vLLM takes from a model's generation_config.json where a request does not say.
_MODEL_DEFAULTS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
_LIKELIEST = 20
_CHUNK = 512
_TOKEN_KINDS = ("token_type_ids", "mm_token_type_ids")


def _generation_config(folder: Path) -> Json:
    path = folder / "generation_config.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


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
        self._scored: dict[str, Json] = {}

    def _load(self, folder: Path) -> tuple[Any, int]:
        """The model, and the size of its vocabulary."""
        by_layer = must_upcast_by_layer(folder)
        os.environ.update(HIP_VISIBLE_DEVICES="", CUDA_VISIBLE_DEVICES="")
        model = load_model(folder, by_layer=by_layer)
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

    def _pixels(self, body: Json, given: Any) -> Json:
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
        for name in {*_TOKEN_KINDS} & {*inspect.signature(self._model.forward).parameters}:
            pixels[name] = (given == self._model.config.image_token_id).long()
        return pixels

    def _logits(self, given: Any, kept: int, pixels: Json) -> Any:
        """Those of the last positions. Eager attention would need a score for each pair at once."""
        more: Json = {"use_cache": False}
        if self._model.config._attn_implementation == "eager" and not pixels:
            while given.shape[1] - kept > _CHUNK:
                chunk, given = given[:, :_CHUNK], given[:, _CHUNK:]
                cache = self._model(chunk, **more | {"use_cache": True}).past_key_values
                more = {"use_cache": True, "past_key_values": cache}
        return self._model(given, logits_to_keep=kept, **more, **pixels).logits[0, -kept:]

    def _score(self, prompt: list[int], tokens: list[int], body: Json, request: Json) -> Json:
        if not all(0 <= token < self._vocabulary for token in prompt + tokens):
            return {"impossible": True}
        scores_prompt = body.get("prompt_logprobs") is not None or body.get("echo")
        targets = prompt[1:] + tokens if scores_prompt else tokens
        given = self._torch.tensor([prompt + tokens[:-1]])
        for name, adapter in self._adapters.items():
            adapter.active = name == body["model"]
        forward = partial(self._logits, given, len(targets), self._pixels(body, given))
        logits = forward()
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
            moved = rounding.measure(self._model, forward, logits, targets, passes)
            score |= {"prompt_rounding": moved[:start], "rounding": moved[start:]}
        return score

    def score(self, request: Json, index: int, choice: Json) -> Json:
        """Gives the reference's view of one choice: of each of its tokens, its text and prompt."""
        body = {"temperature": 1, **self._defaults, **request["extras"], **request["body"]}
        prompt, tokens = choice["prompt_token_ids"], choice["token_ids"]
        asked = [request["margin"], request.get("rounded_passes")]
        key = json.dumps(
            [prompt, tokens, {**body, "stream": 0, "stream_options": 0}, asked], sort_keys=True
        )
        if key not in self._scored:
            with self._torch.inference_mode():
                self._scored[key] = self._score(prompt, tokens, body, request)
        if self._scored[key].get("impossible"):
            return self._scored[key]
        return {**self._scored[key], **prompt_facts(self._tokenizer, request, index, prompt)}
