"""vLLM's compiled operators in plain torch. None waits for the card, so graphs can hold them."""

import json
import sys
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

_FP8_MAX = torch.finfo(torch.float8_e4m3fn).max

_libraries, _pinned = {}, []


def _on_the_card(tensor):
    """A view that owns nothing. Pinned memory has the same address on the host and the card."""
    card, stored = torch.device("cuda", 0), tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        stored.data_ptr(), card, stored.nbytes()
    )
    view = torch.empty(0, dtype=tensor.dtype, device=card)
    return view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _view_of_host_memory(tensor):
    _pinned.append(tensor if tensor.is_pinned() else tensor.contiguous().pin_memory())
    return _on_the_card(_pinned[-1])


def _penalise(*arguments):
    sys.modules["vllm._custom_ops"].apply_repetition_penalties_torch(*arguments)


def _fill_cache(*arguments):
    from vllm.v1.attention.ops import triton_reshape_and_cache_flash as module

    module.triton_reshape_and_cache_flash(*arguments[:8])


def _gated(activation, out, both):
    gate, up = both.chunk(2, -1)
    out.copy_(activation(gate) * up)


def _relu_squared(out, values):
    out.copy_(values.relu().square())


def _clamped_and_gated(out, both, alpha=1.702, limit=7.0):
    gate, up = both[..., ::2].clamp(max=limit), both[..., 1::2].clamp(-limit, limit)
    out.copy_((up + 1) * gate * torch.sigmoid(alpha * gate))


def _to_int8(out, values, scales, _zeros=None):
    found = values.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127
    scales.copy_(found.view(scales.shape))
    out.copy_((values / found).round())


def _to_fp8(out, values, scale, _group_shape=None):
    out[: len(values)] = (values.float() / scale).clamp(-_FP8_MAX, _FP8_MAX).to(out.dtype)


def _to_fp8_by_group(out, values, scales, size):
    groups = values.float().reshape(-1, size)
    found = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / _FP8_MAX
    scales[: len(values)] = found.view(*values.shape[:-1], -1)
    _to_fp8(out, (groups / found).view(values.shape), 1)


def _to_fp8_by_tensor(out, values, scale):
    scale.copy_(values.float().abs().max().clamp(min=1e-10) / _FP8_MAX)
    _to_fp8(out, values, scale)


def _gated_to_fp8(out, both, scales, size, *_):
    gate, up = both.float().chunk(2, -1)
    _to_fp8_by_group(out, functional.silu(gate) * up, scales, size)


def _normed(out, values, weight, epsilon):
    normed = functional.rms_norm(values.float(), values.shape[-1:], eps=epsilon)
    out.copy_(normed if weight is None else normed * weight)


def _added_and_normed(values, residual, weight, epsilon):
    _normed(values, residual.add_(values), weight, epsilon)


def _gated_to_static_fp8(out, both, scale):
    gate, up = both.float().chunk(2, -1)
    _to_fp8(out, functional.silu(gate) * up, scale)


_BODIES = {
    "rms_norm": _normed,
    "fused_add_rms_norm": _added_and_normed,
    "silu_and_mul_quant": _gated_to_static_fp8,
    "weak_ref_tensor": _on_the_card,
    "apply_repetition_penalties_": _penalise,
    "reshape_and_cache": _fill_cache,
    "silu_and_mul": partial(_gated, functional.silu),
    "gelu_and_mul": partial(_gated, functional.gelu),
    "gelu_tanh_and_mul": partial(_gated, partial(functional.gelu, approximate="tanh")),
    "swigluoai_and_mul": _clamped_and_gated,
    "dynamic_scaled_int8_quant": _to_int8,
    "relu_squared": _relu_squared,
    "static_scaled_fp8_quant": _to_fp8,
    "dynamic_scaled_fp8_quant": _to_fp8_by_tensor,
    "dynamic_per_token_scaled_fp8_quant": lambda out, values, scales, _: _to_fp8_by_group(
        out, values, scales, values.shape[-1]
    ),
    "per_token_group_fp8_quant": lambda values, out, scales, size, *_: _to_fp8_by_group(
        out, values, scales, size
    ),
    "silu_and_mul_per_block_quant": _gated_to_fp8,
}


def declare(tree):
    """vLLM's compile passes name many operators, and only those that run get a body."""
    if _libraries:
        return
    _libraries.update(
        {name: torch.library.Library(name, "FRAGMENT") for name in ("_C", "_C_cache_ops")}
    )
    for name, schema in json.loads(Path(tree, "operators.json").read_text()).items():
        if "gdn" in name:  # vLLM prefers these to its Triton kernels if they are there.
            continue
        library = _libraries["_C_cache_ops" if name.startswith("reshape_and_cache") else "_C"]
        library.define(schema)
        if name in _BODIES:
            library.impl(name, _BODIES[name], "CUDA")
        elif schema.endswith("-> bool") and "Tensor" not in schema:
            library.impl(name, lambda *_: False, "CompositeExplicitAutograd")
    _libraries["_C"].impl("get_cuda_view_from_cpu_tensor", _view_of_host_memory, "CPU")


# The rest replaces the functions of the same names in vllm/_custom_ops.py.


def _route(score, weights, experts, _indexes, logits, renormalize=False, *more, **named):
    bias = more[0] if more else named.get("e_score_correction_bias")
    scores = score(logits.float())
    chosen = (scores if bias is None else scores + bias).topk(experts.shape[1]).indices
    taken = scores.gather(1, chosen)
    factor = next((each for each in more[1:] if isinstance(each, float)), 1)
    factor = named.get("routed_scaling_factor", factor)
    experts.copy_(chosen)
    weights.copy_(factor * (taken / taken.sum(-1, keepdim=True) if renormalize else taken))


def moe_sum(parts, out, *_):
    out.copy_(parts.sum(1))


def moe_align_block_size(chosen, expert_count, block, slots, block_experts, used, *_):
    """Lists each expert's tokens in whole blocks. A spare slot holds the number of tokens."""
    experts, tokens = chosen.flatten().long().clamp(min=0).sort(stable=True)
    counts = experts.new_zeros(expert_count).scatter_add_(0, experts, torch.ones_like(experts))
    padded = (counts + block - 1) // block * block
    ends = padded.cumsum(0)
    shifts = (ends - padded) - (counts.cumsum(0) - counts)
    places = torch.arange(len(tokens), device=chosen.device) + shifts[experts]
    slots.fill_(len(tokens)).scatter_(0, places, tokens.to(slots.dtype))
    starts = torch.arange(len(block_experts), device=chosen.device) * block
    block_experts.copy_(torch.searchsorted(ends, starts, right=True).clamp(max=expert_count - 1))
    used.copy_(ends[-1:])


def concat_and_cache_mla(latent, rotated, cache, slots, *_, **__):
    """Padding has the slot -1, and goes to the first block, which no request gets."""
    slots, size = slots.flatten().clamp(min=0), cache.shape[-2]
    entries = torch.cat([latent, rotated], -1)[: len(slots)]
    cache.squeeze(1)[slots // size, slots % size] = entries


def gather_and_maybe_dequant_cache(
    src_cache, dst, block_table, cu_seq_lens, token_to_seq, num_tokens, seq_starts, **_
):
    requests, size = token_to_seq[:num_tokens].long(), src_cache.shape[-2]
    places = torch.arange(num_tokens, device=dst.device) - cu_seq_lens[requests]
    places += seq_starts[requests]
    blocks = block_table[requests, places // size]
    dst[:num_tokens] = src_cache.squeeze(1)[blocks, places % size]


def swap_blocks_batch(sources, targets, sizes, *_, **__):
    from cuda.bindings import runtime

    kind, stream = runtime.cudaMemcpyKind.cudaMemcpyDefault, torch.cuda.current_stream().cuda_stream
    for copy in zip(targets.tolist(), sources.tolist(), sizes.tolist(), strict=True):
        runtime.cudaMemcpyAsync(*copy, kind, stream)


WRAPPERS = {
    "topk_softmax": partial(_route, partial(torch.softmax, dim=-1)),
    "topk_sigmoid": partial(_route, torch.sigmoid),
    "moe_sum": moe_sum,
    "moe_align_block_size": moe_align_block_size,
    "concat_and_cache_mla": concat_and_cache_mla,
    "gather_and_maybe_dequant_cache": gather_and_maybe_dequant_cache,
    "swap_blocks_batch": swap_blocks_batch,
}
