"""Computes the reference's logits in float32, as quickly as the host's cores allow."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

Json = dict[str, Any]

TOKENS_A_PASS = 512
"""With fewer, the cores mostly wait for the weights to come from memory."""
LARGE_MATRIX = 2**18
"""For a smaller one, making a kernel costs more than it saves."""

_CHUNK = 512
_MOST_ROWS = 16  # A recurrent layer pads each to a whole chunk of its scan.
_CHUNK_OF_A_SCAN = 64


class Row(NamedTuple):
    tokens: list[int]
    kept: int
    """How many of its last positions need logits."""


def suit_to_the_cpu(model: Any) -> None:
    """Neither setting changes what the model computes."""
    if hasattr(model, "set_experts_implementation"):  # From transformers 5 on.
        model.set_experts_implementation("eager")  # The grouped product would go to MKL.
    for module in model.modules():
        # In transformers 5.16, a scan in chunks of 256 takes several megabytes for each token.
        if hasattr(module, "ssm_state_size") and hasattr(module, "chunk_size"):
            module.chunk_size = min(module.chunk_size, _CHUNK_OF_A_SCAN)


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
            if call is torch.nn.functional.linear and not named and _is_worth_it(*given):
                return _linear(*given)
            # The experts of gpt-oss and of Llama 4.
            if (
                call is torch.Tensor.matmul
                and not named
                and given[1].dim() == 2
                and _is_worth_it(*given)
            ):
                return _linear(given[0], given[1].T)
            if call is torch.bmm and not named and _is_worth_it(given[0], given[1][0]):
                return torch.stack([_linear(a, b.T) for a, b in zip(*given, strict=True)])
            return call(*given, **named or {})

    return Mode() if torch.backends.mkldnn.is_available() else nullcontext()


def _last_logits(model: Any, given: Any, kept: int, pixels: Json) -> Any:
    """Eager attention would need a score for each pair of tokens at once, so it gets chunks."""
    more: Json = {"use_cache": False}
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
    with _products_by_onednn():
        logits = _last_logits(model, given, longest - first, pixels)
    return [
        own[: len(row.tokens) - first][-row.kept :] for row, own in zip(rows, logits, strict=True)
    ]
