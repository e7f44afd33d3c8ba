"""Gives a model seeded weights with which a fault shows.

With the usual initial weights, attention is an average and every token about as likely as any
other. Here attention picks a few keys, routers prefer a few experts, and logits are far apart.
"""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.miniatures.noise import fill
from runner.miniatures.vocabulary import FIRST_SPECIAL
from runner.weights import model_class

# A matrix with a gain of 1 keeps the size of what passes through it. The first match counts.
_GAINS = {
    r"lm_head|embed_tokens": 2.5,
    r"(q_proj|q_b_proj|q_norm|q_layernorm)\.weight": 2,
    r"(self_attn|mixer)\.(o_proj|out_proj)\.weight": 1.5,
    r"(\.gate|router|router\.proj)\.weight": 2,
}
_MEANS_AND_SPREADS = {
    r"A_log": (-1.5, 1.0),  # With `dt_bias`, a state lasts from a few tokens to hundreds.
    r"dt_bias": (-2.5, 0.7),
    r"sinks": (3.0, 1.5),
    r"e_score_correction_bias|expert_bias": (0.0, 0.3),
}
# A weight's name decides its seed and its size, and transformers 5.12 has others for Granite's.
_NEWER_NAMES = {
    "_moe.input_linear.weight": "_moe.experts.gate_up_proj",
    "_moe.output_linear.weight": "_moe.experts.down_proj",
    "_moe.router.layer.weight": "_moe.router.weight",
}
_BIAS_SPREAD, _NORM_SPREAD = 0.1, 0.2
_LARGE = 2**16
_LAST_NORM_IN_VLLM = r"(model\.norm|final_layernorm|norm_f)\.weight$"


def _first_match(table: Mapping[str, Any], name: str, otherwise: Any) -> Any:
    return next((value for key, value in table.items() if re.search(key, name)), otherwise)


def _newer(name: str) -> str:
    for older, newer in _NEWER_NAMES.items():
        name = name.replace(older, newer)
    return name


def _inputs(name: str, tensor: Any) -> int:
    """How many numbers go into one of its outputs. Stacked experts begin with their number."""
    return math.prod(tensor.shape[-1:] if "expert" in name else tensor.shape[1:])


def _adds_one(model: Any, name: str, tensor: Any) -> bool:
    """Whether it is the weight of a norm that multiplies by one more than that, as Gemma's do."""
    module = model.get_submodule(name.rpartition(".")[0])
    return "Norm" in type(module).__name__ and name.endswith("weight") and not tensor.any()


def _seed(model: Any, name: str, tensor: Any, gain: float, *, is_last_norm: bool) -> None:
    if special := _first_match(_MEANS_AND_SPREADS, name, None):
        fill(tensor, name, gain * special[1], special[0])
    elif name.endswith("bias"):
        fill(tensor, name, gain * _BIAS_SPREAD)
    elif tensor.dim() > 1:
        fill(tensor, name, gain / math.sqrt(_inputs(name, tensor)))
    elif is_last_norm:
        # Its signs vary, or else a model whose head is its embedding would only repeat its input.
        fill(tensor, name, gain, -_adds_one(model, name, tensor))
    else:
        fill(tensor, name, gain * _NORM_SPREAD, gain - _adds_one(model, name, tensor))


def _gain(name: str, gains: Mapping[str, float]) -> float:
    return float(_first_match(gains, name, _first_match(_GAINS, name, 1)))


def seed_vllm_model(model: Any, gains: Mapping[str, float]) -> None:
    """`gains` are by patterns of vLLM's own names, which it gives to fused weights too."""
    for name, weight in model.named_parameters():
        if weight.is_floating_point():
            is_last_norm = bool(re.search(_LAST_NORM_IN_VLLM, name))
            _seed(model, name, weight.data, _gain(name, gains), is_last_norm=is_last_norm)
        else:
            weight.data.zero_()


def empty_model(folder: Path) -> Any:
    """The model of the folder's config.json, whose weights have only their shapes."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.device("meta"):
        return model_class(json.loads((folder / "config.json").read_bytes())).from_config(config)


def seeded_model(folder: Path, gains: Mapping[str, float], special_tokens: int) -> Any:
    """`gains` are by patterns of the weights' names."""
    import torch

    # Not the server's data type, so that every server of a miniature gets the same weights.
    model = empty_model(folder).to(torch.bfloat16).to_empty(device="cpu").requires_grad_(False)
    model.tie_weights()
    for module in model.modules():
        module._is_hf_initialized = False
    for weight in model.parameters():
        weight._is_hf_initialized = weight.numel() >= _LARGE  # This only saves time.
    model.initialize_weights()
    decoder = model.get_decoder()
    last_norms = [m.weight for m in decoder.children() if "Norm" in type(m).__name__]
    for own_name, tensor in model.state_dict(keep_vars=True).items():
        if tensor.is_floating_point():
            name, is_last_norm = _newer(own_name), any(tensor is norm for norm in last_norms)
            _seed(model, name, tensor, _gain(name, gains), is_last_norm=is_last_norm)
    # An answer that held a picture's token could not be scored.
    model.get_output_embeddings().weight[FIRST_SPECIAL : FIRST_SPECIAL + special_tokens] /= 8
    return model
