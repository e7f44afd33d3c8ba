"""Makes a release's Python files, with an image's backports, run on an NVIDIA card's torch 2.11."""

import fcntl
import json
import re
import shutil

from rocm_images.build.patch_layer import with_patches
from rocm_images.common.hashing import sha256_hex
from rocm_images.evidence.labels import ImageLabels
from rocm_images.patchfile.changes import changes_of

OPERATOR_FILES = ("csrc/torch_bindings.cpp", "csrc/libtorch_stable/torch_bindings.cpp")

_STALE_SHARES = {"stale": 1, "seldom-stale": 0.02}
_WRONG_ATTENTION = {
    "queries": "self.attn(q * 0.8, k, v)",
    "values": "self.attn(q, k, v * ('.10.' not in self.attn.layer_name))",
}

_LITERAL = r'"(?:[^"\\]|\\.)*"'
_AS_ON_ROCM = """
import stand_ins
_usual = [AttentionBackendEnum.ROCM_ATTN, AttentionBackendEnum.TRITON_ATTN]
_latent = [AttentionBackendEnum.TRITON_MLA]
_get_backend_priorities = lambda use_mla, *_, **__: _latent if use_mla else _usual
CudaPlatform.get_vit_attn_backend = classmethod(lambda *_, **__: AttentionBackendEnum.TORCH_SDPA)
# An older card gets the same Triton kernels as ROCm, and none of NVIDIA's own libraries.
CudaPlatform.get_device_capability = classmethod(lambda cls, device_id=0: DeviceCapability(8, 9))
CudaPlatform.get_device_total_memory = classmethod(lambda cls, device_id=0: stand_ins.CARD_BYTES)
"""
# In place of flash-attention.
_LATENT_PREFILL = """
def get_mla_prefill_backend(*_, **__):
    from vllm.v1.attention.backends.mla.prefill.cpu_sdpa import CPUSDPAMLAPrefillBackend
    return CPUSDPAMLAPrefillBackend
"""


def _operators(source):
    schemas = ["weak_ref_tensor(Tensor input) -> Tensor"]
    schemas.append("get_cuda_view_from_cpu_tensor(Tensor cpu_tensor) -> Tensor")
    for path in (source / name for name in OPERATOR_FILES if (source / name).exists()):
        code = re.sub("//.*", "", path.read_text())
        for literals in re.findall(rf"\b(?:ops|cache_ops|m)\.def\(\s*((?:{_LITERAL}\s*)+)\)", code):
            schemas.append("".join(map(json.loads, re.findall(_LITERAL, literals))))
    return {schema.partition("(")[0].strip(): schema for schema in reversed(schemas)}


def _adapt(package, older, fault):
    """Code is added at a file's end, since the backports' lines are watched by number."""

    def append(path, code):
        if (package / path).exists():
            (package / path).write_text(f"{(package / path).read_text()}\n\n{code}\n")

    def edit(path, pattern, new):
        (package / path).write_text(re.sub(pattern, new, (package / path).read_text()))

    for name in ("_C", "_C_stable_libtorch"):
        code = f"import operators\noperators.declare({str(package.parent)!r})\n"
        (package / f"{name}.py").write_text(code)
    append("platforms/cuda.py", _AS_ON_ROCM)
    append("_custom_ops.py", "import operators\nglobals().update(operators.WRAPPERS)")
    append("v1/attention/backends/mla/prefill/selector.py", _LATENT_PREFILL)
    no_marlin = "check_moe_marlin_supports_layer = lambda *_, **__: False"
    append("model_executor/layers/quantization/utils/marlin_utils.py", no_marlin)
    in_torch = "ApplyRotaryEmb.forward_cuda = ApplyRotaryEmb.forward_native"
    append("model_executor/layers/rotary_embedding/common.py", in_torch)
    edit("v1/attention/ops/merge_attn_states.py", r"current_platform.is_cuda\(\)", "False")
    # As on ROCm, 0.23.0 then imports no library of NVIDIA's for each quantised model.
    humming = "model_executor/layers/quantization/humming.py"
    edit(humming, r"(?m)^if current_platform.is_cuda\(\):", "if False:")
    in_triton = "should_moe_wna16_use_cuda = lambda *_, **__: False"
    append("model_executor/layers/fused_moe/fused_moe.py", in_triton)
    append("utils/vmm_driver.py", "import stand_ins\nstand_ins.count_mapped_memory(VmmDriver)")
    edit("vllm_flash_attn/__init__.py", r"if not \(FA2_AVAILABLE or FA3_AVAILABLE\)", "if False")
    # As on a Radeon, where heads of size 64 get Triton's kernel.
    edit(
        "v1/attention/ops/chunked_prefill_paged_decode.py",
        r"from vllm.platforms.rocm import (\([^)]*\)|.*)",
        lambda match: " = ".join([*re.findall(r"\w+", match[1]), "lambda *_, **__: False"]),
    )
    if "_apply_constrain_to_fx_strides_patch" not in (package / "env_override.py").read_text():
        # The release has dropped its workarounds for this torch, so it borrows an older one's.
        edit("compilation/backends.py", "tuple_return=True,", "")
        shutil.copy(older / "vllm/env_override.py", package / "older_overrides.py")
        edit(
            "older_overrides.py",
            "utils.torch_utils import is_torch",
            "utils.torch_version import is_torch",
        )
        call = "older._apply_constrain_to_fx_strides_patch()"
        append("compilation/backends.py", f"from vllm import older_overrides as older\n{call}")
    if fault in _WRONG_ATTENTION:
        edit("model_executor/models/llama.py", r"self\.attn\(q, k, v\)", _WRONG_ATTENTION[fault])
    elif fault:
        wrapped = f"stand_ins.with_stale_copies(async_copy_to_gpu, {_STALE_SHARES[fault]})"
        append("v1/worker/gpu/buffer_utils.py", f"import stand_ins\nasync_copy_to_gpu = {wrapped}")


def _write_tree(sources, release, changes, tree, fault):
    source = sources / release
    shutil.copytree(source / "vllm", tree / "vllm")
    for path, file in changes.installed.items():
        (tree / path).write_bytes(file.content)
    metadata = tree / f"vllm-{release}.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: vllm\nVersion: {release}\n")
    (tree / "operators.json").write_text(json.dumps(_operators(source)))
    _adapt(tree / "vllm", sources / "0.30.0", fault)


def make_tree(bundle, image, fault=""):
    """Returns the folder, which tests of the same code share, and the image's labels."""
    changes = changes_of(bundle / "sources" / image.vllm, image.patches)
    patched = b"".join(file.content for file in changes.installed.values())
    tree = bundle / "trees" / f"{image.vllm}-{sha256_hex(patched)[:12]}{fault}"
    with (bundle / "locks" / tree.name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            _write_tree(bundle / "sources", image.vllm, changes, tree, fault)
    facts = {name: getattr(image, name) for name in ("id", "key", "vllm", "rocm", "target", "gfx")}
    labels = ImageLabels(**facts, stack="none", base_name="none", base_digest=f"sha256:{'0' * 64}")
    return tree, with_patches(labels, changes)
