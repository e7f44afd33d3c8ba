"""The quantised formats of published checkpoints: how each stores a weight, and declares itself.

Each scale is looser than it need be by a seeded factor, so that a kernel which takes a neighbour's
scale is noticed. Scales have four significant bits, so that bfloat16 holds the weights exactly.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from runner.miniatures.noise import seeded_bytes

Tensors = dict[str, Any]

_GROUP, _MX_GROUP = 128, 32
_LARGEST_FP8, _LARGEST_INT8, _LARGEST_ACTIVATION = 448, 120, 56
_IN_ORDER, _AWQ_ORDER = list(range(8)), [0, 2, 4, 6, 1, 3, 5, 7]
_FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def _scales(name: str, least: Any) -> Any:
    import torch

    looser = 1.5 + seeded_bytes(f"{name} scales", least.shape) / 256
    fraction, exponent = torch.frexp(least * looser)
    return torch.ldexp((fraction * 16).ceil() / 16, exponent)


def _fp8(name: str, weight: Any) -> tuple[Tensors, Any]:
    import torch

    scale = _scales(name, weight.abs().max() / _LARGEST_FP8)
    codes = (weight / scale).to(torch.float8_e4m3fn)
    stem = name.removesuffix("weight")
    input_scale = torch.tensor(_LARGEST_ACTIVATION / _LARGEST_FP8)
    stored = {name: codes, f"{stem}weight_scale": scale, f"{stem}input_scale": input_scale}
    return stored, codes.float() * scale


def _fp8_channel(name: str, weight: Any) -> tuple[Tensors, Any]:
    import torch

    scales = _scales(name, weight.abs().amax(1, keepdim=True) / _LARGEST_FP8)
    codes = (weight / scales).to(torch.float8_e4m3fn)
    return {name: codes, f"{name}_scale": scales}, codes.float() * scales


def _int8_channel(name: str, weight: Any) -> tuple[Tensors, Any]:
    import torch

    scales = _scales(name, weight.abs().amax(1, keepdim=True) / _LARGEST_INT8)
    # By way of FP8, so that they too have four significant bits.
    codes = (weight / scales).to(torch.float8_e4m3fn).float().round().to(torch.int8)
    return {name: codes, f"{name}_scale": scales}, codes.float() * scales


def _fp8_block(name: str, weight: Any) -> tuple[Tensors, Any]:
    import torch

    rows, columns = weight.shape
    padded = torch.nn.functional.pad(weight, (0, -columns % _GROUP, 0, -rows % _GROUP))
    blocks = padded.unflatten(1, (-1, _GROUP)).unflatten(0, (-1, _GROUP))
    scales = _scales(name, blocks.abs().amax((1, 3), keepdim=True) / _LARGEST_FP8)
    codes = (blocks / scales).to(torch.float8_e4m3fn)

    def cut(tensor: Any) -> Any:
        return tensor.reshape(padded.shape)[:rows, :columns]

    stored = {name: cut(codes), f"{name}_scale_inv": scales[:, 0, :, 0]}
    return stored, cut(codes.float() * scales)


def _packed(codes: Any, order: list[int]) -> Any:
    """Each eight codes of a row in one 32-bit word, from its lowest bits up."""
    import torch

    eights = codes.to(torch.uint8).unflatten(-1, (-1, 8))[..., order]
    return (eights[..., ::2] | eights[..., 1::2] << 4).flatten(-2).contiguous().view(torch.int32)


def _int4(name: str, weight: Any, *, layout: str) -> tuple[Tensors, Any]:
    import torch

    groups = weight.unflatten(1, (-1, _GROUP))
    scales = _scales(name, groups.abs().amax(2, keepdim=True) / 8)
    zeros = torch.full_like(scales, 8)
    if layout == "awq":
        zeros += seeded_bytes(f"{name} zeros", scales.shape) >> 6
    codes = ((groups / scales).round() + zeros).clamp(0, 15)
    values = ((codes - zeros) * scales).flatten(1)
    codes, zeros, scales = codes.flatten(1), zeros[..., 0].T, scales[..., 0].T
    if layout == "awq":
        stored = {"qweight": _packed(codes.T, _AWQ_ORDER), "qzeros": _packed(zeros, _AWQ_ORDER)}
        stored["scales"] = scales.half()
    elif layout == "gptq":
        # GPTQ stores each zero point less one.
        stored = {"qweight": _packed(codes, _IN_ORDER).T, "qzeros": _packed(zeros - 1, _IN_ORDER)}
        stored["g_idx"] = torch.arange(weight.shape[1], dtype=torch.int32) // _GROUP
        stored["scales"] = scales.half()
    else:
        stored = {"weight_packed": _packed(codes, _IN_ORDER), "weight_scale": scales.T.bfloat16()}
        stored["weight_shape"] = torch.tensor(weight.shape)
    return {name.removesuffix("weight") + key: each for key, each in stored.items()}, values


def _mxfp4(name: str, weight: Any) -> tuple[Tensors, Any]:
    """As gpt-oss has it. transformers holds each expert transposed."""
    import torch

    groups = weight.transpose(1, 2).unflatten(2, (-1, _MX_GROUP))
    exponents = torch.frexp(_scales(name, groups.abs().amax(3, keepdim=True) / 12)).exponent
    levels, scales = torch.tensor(_FP4), torch.ldexp(torch.ones(exponents.shape), exponents)
    midpoints = (levels[1:] + levels[:-1]) / 2
    sizes = torch.bucketize((groups / scales).abs().contiguous(), midpoints, out_int32=True)
    codes = sizes.to(torch.uint8) | (groups < 0).to(torch.uint8) << 3
    stored = {
        f"{name}_blocks": codes[..., ::2] | codes[..., 1::2] << 4,
        f"{name}_scales": (exponents[..., 0] + 127).to(torch.uint8),
    }
    return stored, (levels[sizes].copysign(groups) * scales).flatten(2).transpose(1, 2)


class Format(NamedTuple):
    quantise: Callable[[str, Any], tuple[Tensors, Any]]
    """From a weight's name and values to what is stored, and the values that this stands for."""
    config: dict[str, Any]
    exceptions_key: str = ""
    """Where its configuration lists the unquantised layers, unless vLLM finds those by itself."""


def _compressed(layout: str, weights: dict[str, Any]) -> dict[str, Any]:
    """Weights of 8 bits meet inputs of 8 bits, with a scale for each token."""
    group = {"targets": ["Linear"], "weights": weights | {"symmetric": True}}
    if weights["num_bits"] == 8:
        by_token = {"symmetric": True, "strategy": "token", "dynamic": True}
        group["input_activations"] = weights | by_token
    config = {"quant_method": "compressed-tensors", "quantization_status": "compressed"}
    return config | {"format": layout, "config_groups": {"group_0": group}}


_FP8 = {"quant_method": "fp8", "activation_scheme": "static"}
_BY_BLOCK = {"activation_scheme": "dynamic", "fmt": "e4m3", "weight_block_size": [_GROUP, _GROUP]}
_INT4 = {"bits": 4, "group_size": _GROUP}
_BY_CHANNEL = {"num_bits": 8, "strategy": "channel"}
_BY_GROUP = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": _GROUP}
_BY_TENSOR = {"dtype": "fp8_e4m3", "qscheme": "per_tensor", "is_dynamic": False}
_QUARK = {
    "quant_method": "quark",
    "export": {"kv_cache_group": [], "pack_method": "reorder"},
    "global_quant_config": {"weight": _BY_TENSOR, "input_tensors": _BY_TENSOR},
    "layer_quant_config": {},
    "layer_type_quant_config": {},
}
FORMATS = {
    "fp8": Format(_fp8, _FP8, "modules_to_not_convert"),
    "fp8-block": Format(_fp8_block, _FP8 | _BY_BLOCK, "modules_to_not_convert"),
    "awq": Format(
        partial(_int4, layout="awq"),
        {"quant_method": "awq", **_INT4, "version": "gemm", "zero_point": True},
    ),
    "gptq": Format(
        partial(_int4, layout="gptq"),
        {"quant_method": "gptq", **_INT4, "desc_act": False, "sym": True},
    ),
    "mxfp4": Format(_mxfp4, {"quant_method": "mxfp4"}),
    "compressed-fp8": Format(
        _fp8_channel, _compressed("float-quantized", _BY_CHANNEL | {"type": "float"}), "ignore"
    ),
    "compressed-int8": Format(
        _int8_channel, _compressed("int-quantized", _BY_CHANNEL | {"type": "int"}), "ignore"
    ),
    "compressed-int4": Format(
        partial(_int4, layout="compressed"), _compressed("pack-quantized", _BY_GROUP), "ignore"
    ),
    "quark-fp8": Format(_fp8, _QUARK, "exclude"),
}
