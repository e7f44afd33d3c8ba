"""Spares the last feed-forward layer the positions that need no logits.

No attention follows that layer, so nothing reads them.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_NAMES = ("mlp", "feed_forward", "block_sparse_moe")
_MARK = "is_last_feed_forward"
_TRIAL, _TOLERANCE = range(40, 46), 1e-3


@contextmanager
def _only_the_last(layer: Any, kept: int) -> Iterator[None]:
    import torch

    shapes = []

    def cut(_: Any, given: tuple[Any]) -> tuple[Any]:
        (states,) = given
        shapes.append(states.shape)
        return (states[:, -kept:].contiguous(),)

    def fill_up(_: Any, _given: Any, output: Any) -> Any:
        if isinstance(output, tuple):  # The rest is its router's.
            return fill_up(_, _given, output[0]), *output[1:]
        rows, length, width = shapes.pop()
        states = output.reshape(rows, -1, width)
        return torch.nn.functional.pad(states, (0, 0, length - states.shape[1], 0))

    with layer.register_forward_pre_hook(cut), layer.register_forward_hook(fill_up):
        yield


def find(model: Any) -> None:
    """Marks that layer if a trial agrees, which it does not where a model reuses its layers."""
    import torch

    given = torch.tensor([_TRIAL], device=model.device)
    with suppress(Exception), torch.inference_mode():  # A model may be built in any way.
        decoder = model.get_decoder()
        last = getattr(decoder, "model", decoder).layers[-1]  # Llama 4 gives its whole self.
        (layer,) = (child for name, child in last.named_children() if name in _NAMES)
        whole = model(given, use_cache=False).logits[:, -2:]
        with _only_the_last(layer, 2):
            spared = model(given, use_cache=False).logits[:, -2:]
        setattr(layer, _MARK, torch.allclose(whole, spared, rtol=0, atol=_TOLERANCE))


@contextmanager
def spared(model: Any, kept: int) -> Iterator[None]:
    """Only the logits of the last `kept` positions are right meanwhile."""
    layer = next((each for each in model.modules() if getattr(each, _MARK, False)), None)
    if layer is None:
        yield
    else:
        with _only_the_last(layer, kept):
            yield
