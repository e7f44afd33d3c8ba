"""Loads the reference model so that it computes in float32 within the memory that there is."""

import json
import math
import struct
from pathlib import Path
from typing import Any

from runner import memory

_GIB = 2**30
_ROOM_TO_RUN = 2 * _GIB
"""For torch itself, the activations of a long prompt, and one layer in float32."""


class CannotRunError(Exception):
    """The reference does not suit this model or this machine."""


class UnsuitableModelError(CannotRunError):
    """No host could run the reference for this model."""


def weight_shapes(folder: Path) -> dict[str, list[int]]:
    shapes: dict[str, list[int]] = {}
    for file in sorted(folder.glob("*.safetensors")):
        with file.open("rb") as stream:
            header = json.loads(stream.read(struct.unpack("<Q", stream.read(8))[0]))
        shapes |= {name: entry["shape"] for name, entry in header.items() if "shape" in entry}
    return shapes


def must_upcast_by_layer(folder: Path) -> bool:
    """Whether the memory holds the weights only as they are stored. Raises if not even that."""
    if "quantization_config" in json.loads((folder / "config.json").read_text()):
        raise UnsuitableModelError("the model is quantised")
    files = list(folder.glob("*.safetensors"))
    free = memory.free_bytes()
    # While the weights are converted, they are there in both forms.
    if (
        free is None
        or free >= 6 * sum(map(math.prod, weight_shapes(folder).values())) + _ROOM_TO_RUN
    ):
        return False
    # The embeddings, up to a quarter of a small model, stay in float32.
    needed = 1.25 * sum(file.stat().st_size for file in files) + _ROOM_TO_RUN
    if free < needed:
        raise CannotRunError(
            f"it needs {needed / _GIB:.1f} GiB of memory, and {free / _GIB:.1f} are free; "
            "close other programs or raise the container's memory limit"
        )
    return True


def _upcast_while_it_runs(layer: Any) -> None:
    stored = {weight: weight.data for weight in layer.parameters()}

    def before(*_: Any) -> None:
        for weight, data in stored.items():
            weight.data = data.float()

    def after(*_: Any) -> None:
        for weight, data in stored.items():
            weight.data = data

    layer.register_forward_pre_hook(before)
    layer.register_forward_hook(after)


def model_class(config: dict[str, Any]) -> Any:
    import transformers

    if "vision_config" in config:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def load_model(folder: Path, *, by_layer: bool) -> Any:
    """Both ways compute with the same weights, since float32 holds each stored one exactly."""
    import torch

    loader = model_class(json.loads((folder / "config.json").read_text()))
    # A model that is built in 16 bits rounds its constants, such as Gemma's scale of embeddings.
    dtype = "auto" if by_layer else torch.float32
    model = loader.from_pretrained(folder, dtype=dtype).eval().requires_grad_(False)
    stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    if not by_layer or not stacks:
        return model.float()
    layers = max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))
    in_layers = set(layers.parameters())
    for tensor in [*model.parameters(), *model.buffers()]:
        if tensor not in in_layers and tensor.is_floating_point():
            tensor.data = tensor.data.float()
    for layer in layers:
        _upcast_while_it_runs(layer)
    return model
