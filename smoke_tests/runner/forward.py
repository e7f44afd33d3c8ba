"""Computes the reference's logits in float32, as quickly as the host's cores allow."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from runner import last_layer

Json = dict[str, Any]

TOKENS_A_PASS = 512
"""With fewer, the cores mostly wait for the weights to come from memory."""
LARGE_MATRIX = 2**18
"""For a smaller one, making a kernel costs more than it saves."""

_CHUNK = 512
_MOST_ROWS = 16  # A recurrent layer pads each to a whole chunk of its scan.
_CHUNK_OF_A_SCAN = 32


class Row(NamedTuple):
    tokens: list[int]
    kept: int
    """How many of its last positions need logits."""


def _mamba_layers(model: Any) -> list[Any]:
    return [m for m in model.modules() if hasattr(m, "ssm_state_size") and hasattr(m, "chunk_size")]


def suit_to_the_cpu(model: Any) -> None:
    """No setting changes what the model computes."""
    if hasattr(model, "set_experts_implementation"):  # From transformers 5 on.
        model.set_experts_implementation("eager")  # The grouped product would go to MKL.
    for layer in _mamba_layers(model):
        layer.chunk_size = min(layer.chunk_size, _CHUNK_OF_A_SCAN)
    last_layer.find(model)


def passes(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Groups the indices of rows of about the same length."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_full = len(group) == _MOST_ROWS or (len(group) + 1) * lengths[index] > TOKENS_A_PASS
        if group and is_full:
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def _linear(given: Any, weight: Any, bias: Any = None) -> Any:
    import torch

    rows = given.reshape(-1, given.shape[-1])
    product = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product.reshape(*given.shape[:-1], len(weight))


def _is_worth_it(given: Any, weight: Any, *_: Any) -> bool:
    import torch

    is_large = weight.numel() >= LARGE_MATRIX and given.numel() > 0
    return bool(is_large and weight.is_cpu and weight.dtype == given.dtype == torch.float32)


def _products_by_onednn() -> Any:
    """torch would multiply by the weights with MKL, which is half as fast on AMD's processors."""
    import torch

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, call: Any, _: Any, given: Any = (), named: Any = None) -> Any:
            if named:
                return call(*given, **named)
            if call is torch.nn.functional.linear and _is_worth_it(*given):
                return _linear(*given)
            # The experts of gpt-oss and of Llama 4.
            if call is torch.Tensor.matmul and given[1].dim() == 2 and _is_worth_it(*given):
                return _linear(given[0], given[1].T)
            if call is torch.bmm and _is_worth_it(given[0], given[1][:1]):
                return torch.stack([_linear(a, b.T) for a, b in zip(*given, strict=True)])
            return call(*given)

    return Mode() if torch.backends.mkldnn.is_available() else nullcontext()


def _has_a_faulty_scan(model: Any) -> bool:
    """Older ones take megabytes for each token, and in 5.12 Nemotron-H's loses its state."""
    import transformers

    version = tuple(map(int, transformers.__version__.split(".")[:2]))
    # Before 5.5, such a model makes no cache of its own.
    return (5, 5) <= version < (5, 25) and bool(_mamba_layers(model))


def _token_by_token(model: Any, given: Any, kept: int) -> Any:
    import torch

    name = "cache_params" if model.config.model_type == "mamba2" else "past_key_values"
    cache, logits = None, deque[Any](maxlen=kept)
    for position, tokens in enumerate(given.split(1, dim=1)):
        positions = torch.full_like(tokens, position)  # Bamba would begin at 0 each time.
        output = model(tokens, position_ids=positions, use_cache=True, **{name: cache})
        cache = output[name]
        logits.append(output.logits)
    return torch.cat([*logits], dim=1)


def _last_logits(model: Any, given: Any, kept: int, pixels: Json) -> Any:
    if not pixels and _has_a_faulty_scan(model):
        return _token_by_token(model, given, kept)
    more: Json = {"use_cache": False}
    # Eager attention would need a score for each pair of tokens at once.
    if model.config._attn_implementation == "eager" and not pixels:
        while given.shape[1] - kept > _CHUNK:
            chunk, given = given[:, :_CHUNK], given[:, _CHUNK:]
            cache = model(chunk, **more | {"use_cache": True}).past_key_values
            more = {"use_cache": True, "past_key_values": cache}
    return model(given, logits_to_keep=kept, **more, **pixels).logits[:, -kept:]


def logits_of(model: Any, rows: Sequence[Row], pixels: Json) -> list[Any]:
    """Shorter rows are padded at the end, where none of their own positions looks."""
    import torch

    longest = max(len(row.tokens) for row in rows)
    given = torch.tensor(
        [row.tokens + row.tokens[-1:] * (longest - len(row.tokens)) for row in rows]
    )
    first = min(len(row.tokens) - row.kept for row in rows)
    with _products_by_onednn(), last_layer.spared(model, longest - first):
        logits = _last_logits(model, given, longest - first, pixels)
    return [
        own[: len(row.tokens) - first][-row.kept :] for row, own in zip(rows, logits, strict=True)
    ]
