"""Adds the head for multi-token prediction that a configuration announces. transformers has none.

It is a copy of the last layer with attention, so most of its drafts are wrong. They must not
change the answer.
"""

from typing import Any

from runner.miniatures.formats import Tensors
from runner.miniatures.noise import fill


def add_draft_head(tensors: Tensors, config: dict[str, Any]) -> None:
    count, width = config.get("num_hidden_layers", 0), config.get("hidden_size", 0)
    if config.get("mtp_num_hidden_layers"):  # as Qwen lays it out
        stem, layer, joiner = "mtp.", "mtp.layers.0.", "fc"
        norms, shared = ["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"], {}
    elif config.get("num_nextn_predict_layers"):  # as DeepSeek and GLM do
        stem = layer = f"model.layers.{count}."
        joiner, norms = "eh_proj", ["enorm", "hnorm", "shared_head.norm"]
        shared = {"embed_tokens": "model.embed_tokens", "shared_head.head": "lm_head"}
    else:
        return
    kinds = config.get("layer_types") or [""] * count
    copied = max(number for number, kind in enumerate(kinds) if kind != "linear_attention")
    for name, weight in list(tensors.items()):
        if (rest := name.partition(f"model.layers.{copied}.")[2]) and "vis" not in name:
            tensors[layer + rest] = weight.clone()
    norm = tensors[f"{layer}input_layernorm.weight"]
    tensors |= {f"{stem}{name}.weight": norm.clone() for name in norms}
    tensors |= {f"{stem}{n}.weight": tensors[f"{of}.weight"].clone() for n, of in shared.items()}
    matrix = tensors[f"{stem}{joiner}.weight"] = norm.new_empty(width, 2 * width)
    fill(matrix, joiner, (2 * width) ** -0.5)
