"""Writes a miniature: a model's real shape, with few layers and seeded weights.

The host lends only a config.json, which has the key `miniature`. The server and the reference each
make the rest from it, and get the same weights.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from runner.miniatures.drafting import add_draft_head
from runner.miniatures.formats import Tensors
from runner.miniatures.quantising import (
    STACKED_EXPERTS,
    is_transposed,
    quantise_in_place,
    quantization_config,
)
from runner.miniatures.seeding import seeded_model
from runner.miniatures.vocabulary import write_tokenizer

Json = dict[str, Any]

_OF_THE_PROCESSOR = ("image_seq_length", "patch_size", "spatial_merge_size")


def is_miniature(folder: Path) -> bool:
    config = folder / "config.json"
    return config.is_file() and "miniature" in json.loads(config.read_bytes())


def write_small_files(config: Json, recipe: Json, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder, recipe["special_tokens"], recipe["picture"])
    if recipe["processor"]:
        for name in ("preprocessor_config.json", "video_preprocessor_config.json"):
            (folder / name).write_text(json.dumps(recipe["processor"]))
    if own := {k: v for k, v in recipe["processor"].items() if k in _OF_THE_PROCESSOR}:
        (folder / "processor_config.json").write_text(json.dumps(own))


def as_published(saved: Tensors, config: Json, recipe: Json, width: int) -> Tensors:
    """What transformers saved, with the names, layout and draft head of the real checkpoint."""
    for pattern, published in recipe["renames"].items():
        saved = {re.sub(pattern, published, name): each for name, each in saved.items()}
    for name, each in saved.items() if recipe["transposed_experts"] else ():
        if re.search(STACKED_EXPERTS, name) and not is_transposed(name, each, width):
            saved[name] = each.transpose(1, 2).contiguous()
    add_draft_head(saved, config.get("text_config", config))
    return saved


def write(lent: Path, folder: Path, *, dequantised: bool = False) -> None:
    """With `dequantised`, the weights are those that the quantised ones stand for."""
    from safetensors.torch import load_file, save_file

    config = json.loads((lent / "config.json").read_bytes())
    recipe = config.pop("miniature")
    if not recipe["in_transformers"]:  # hook/smoke_seeded.py makes the weights inside vLLM.
        write_small_files(config, recipe, folder)
        (folder / "gains.json").write_text(json.dumps(recipe["gains"]))
        return
    # transformers saves its own dialect of config.json, and vLLM is to read the published one.
    draft = folder / "draft"
    write_small_files(config, recipe, draft)
    model = seeded_model(draft, recipe["gains"], len(recipe["special_tokens"]))
    width = model.get_input_embeddings().embedding_dim
    model.save_pretrained(draft)
    del model
    tensors = as_published(load_file(draft / "model.safetensors"), config, recipe, width)
    if quantisation := recipe["quantisation"]:
        if not dequantised:
            config["quantization_config"] = quantization_config(tensors, quantisation)
        quantise_in_place(tensors, quantisation, width, dequantised=dequantised)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    shutil.rmtree(draft)
    write_small_files(config, recipe, folder)
