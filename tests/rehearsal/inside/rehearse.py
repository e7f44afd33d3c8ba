"""Takes servers as far as vLLM gets without a GPU: rehearse.py STARTS_FILE FOLDER.

FOLDER has `models`, `flash-attention`, and the release's bindings in `source`. One line of JSON
tells of each start. docs/hip-test-stack.md describes the starts and the results.
"""

import gc
import json
import os
import sys
import tempfile
import traceback
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import extensions
import stand_ins

from runner.miniatures import as_published, write_small_files
from runner.miniatures.quantising import quantised_names, quantization_config
from runner.miniatures.seeding import empty_model
from runner.miniatures.vocabulary import write_tokenizer

# vLLM and flash-attention read these once, on import.
READ_ON_IMPORT = ("VLLM_ROCM_USE_AITER", "FLASH_ATTENTION_")
PRELOADED = (
    *("torch._dynamo", "torch._inductor.compile_fx", "transformers.modeling_utils"),
    *("transformers.processing_utils", "fastapi", "openai.types.responses", "xgrammar"),
    *("mistral_common.protocol.instruct.request", "openai_harmony", "aiohttp", "numba"),
)


def in_fork(function, *arguments):
    gc.freeze()  # Otherwise the child's collector walks, and so copies, all that is loaded.
    if not (child := os.fork()):
        try:
            function(*arguments)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.waitpid(child, 0)


def report(server, start):
    try:
        result = server.start(start)
    except (Exception, SystemExit) as error:
        result = {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
    print(f"\nrehearsed: {json.dumps([start['number'], result])}", flush=True)


def rehearse_host(host, starts, folder):
    """`host` is all that has to be settled before vLLM is imported."""
    os.environ.update(host["environment"])
    stand_ins.add_gpus(host["gfx"])
    stand_ins.add_package("triton_kernels")
    extensions.declare(folder / "source", host["gfx"])
    if "aiter" in host["components"]:
        stand_ins.add_aiter()
    if "flash-attention" in host["components"]:
        sys.path.append(f"{folder}/flash-attention")
        if host["components"]["flash-attention"]["compiled"]:
            stand_ins.add_package("flash_attn_2_cuda")

    import server
    import vllm.compilation.backends  # noqa: F401 - every start would load it
    from vllm.model_executor.models import ModelRegistry

    for start in starts:
        # What fails here fails again in its own start, which reports it.
        with suppress(Exception):
            config = json.loads(Path(start["path"], "config.json").read_text())
            ModelRegistry.models[config["architectures"][0]].load_model_cls()
    for start in starts:
        in_fork(report, server, start)


def write_without_weights(config, path):
    recipe = config.pop("miniature")
    write_small_files(config, recipe, path)
    if recipe["quantisation"]:
        import torch
        from safetensors.torch import save_file
        from transformers.core_model_loading import revert_weight_conversion

        model = empty_model(path)
        saved = revert_weight_conversion(model, model.state_dict())
        tensors = as_published(saved, config, recipe, model.get_input_embeddings().embedding_dim)
        config["quantization_config"] = quantization_config(tensors, recipe["quantisation"])
        write_small_files(config, recipe, path)
        # With AWQ and GPTQ, vLLM tells the quantised layers by the data types in this file.
        packed = quantised_names(tensors, recipe["quantisation"])
        types = {name: torch.int32 if name in packed else torch.half for name in tensors}
        save_file(
            {n: torch.zeros(1, dtype=t) for n, t in types.items()}, path / "model.safetensors"
        )


def model_path(start, folder, scratch):
    """A miniature or a run line brings its model's files with it."""
    if not start.get("miniature") and "config" not in start:
        return folder / "models" / start["model"]
    path = scratch / start["model"]
    path.mkdir(parents=True)
    if start.get("miniature"):
        # What transformers imports for it must not be there before the stand-ins are.
        in_fork(write_without_weights, json.loads(start["miniature"]), path)
    else:
        write_tokenizer(path, {}, "")
        for name, content in {"config.json": start["config"], **start.get("files", {})}.items():
            (path / name).write_text(json.dumps(content))
    return path


def main(starts, folder, scratch):
    # Loaded once here, these cost each fork nothing.
    for module in PRELOADED:
        __import__(module)
    os.environ["VLLM_CACHE_ROOT"] = str(scratch / "cache")
    by_host = defaultdict(list)
    for number, start in enumerate(starts):
        early = {n: v for n, v in start["environment"].items() if n.startswith(READ_ON_IMPORT)}
        host = {"gfx": start["gfx"], "components": start["components"], "environment": early}
        path = model_path(start, folder, scratch / str(number))
        by_host[json.dumps(host, sort_keys=True)].append(start | {"number": number, "path": path})
    for host, own in by_host.items():
        in_fork(rehearse_host, json.loads(host), own, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]), Path(temporary))
