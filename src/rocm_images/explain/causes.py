"""The causes that a log can show, most specific first: a line counts for the first that fits."""

from dataclasses import dataclass
from typing import Literal

Weight = Literal["cause", "symptom", "hint"]
"""A symptom has several possible causes. A hint also occurs in the logs of healthy servers."""


@dataclass(frozen=True)
class Signature:
    cause: str
    summary: str
    advice: str
    patterns: tuple[str, ...]
    """Regular expressions. Each starts with plain text, which makes the search fast."""
    fatal: bool = False
    """Whether the server cannot answer after this line, even if its process lives on."""
    weight: Weight = "cause"


_GPU = (
    Signature(
        "memory-fault",
        "A GPU kernel touched memory that is not its own. The process may live on and hang.",
        "Try --enforce-eager, which cures faults in the replay of padded batches; then a smaller "
        "--max-num-batched-tokens; then VLLM_ROCM_USE_AITER_MOE=0. `smoke --triage` tries each.",
        (
            "Memory access fault by GPU",
            "HSA_STATUS_ERROR_MEMORY_(?:APERTURE_VIOLATION|FAULT)",
            r"\[gfxhub\d?\] (?:no-retry )?page fault",
            "an illegal memory access was encountered",
        ),
        fatal=True,
    ),
    Signature(
        "device-assert",
        "A GPU kernel hit an assertion, often because it is not implemented for this gfx.",
        "The line names the kernel. For skinny_gemms, try VLLM_ROCM_USE_SKINNY_GEMM=0; otherwise "
        "use an image that was tested on this GPU (`rocm-images pick`).",
        ("Device-side assertion `", "device-side assert triggered"),
        fatal=True,
    ),
    Signature(
        "gpu-exception",
        "A GPU kernel raised a hardware exception.",
        "Run with AMD_SERIALIZE_KERNEL=3 so that the traceback names the kernel. With speculative "
        "decoding and structured output, try --no-async-scheduling or a newer ROCm.",
        ("HSA_STATUS_ERROR_(?:EXCEPTION|ILLEGAL_INSTRUCTION)",),
        fatal=True,
    ),
    Signature(
        "gpu-hang",
        "The GPU stopped responding.",
        "Make sure that no other job uses the card, and read the host's dmesg. Try "
        "--enforce-eager; with several GPUs, NCCL_PROTO=Simple and then NCCL_P2P_DISABLE=1.",
        ("reason ?: ?GPU Hang", "GPU reset begin"),
        fatal=True,
    ),
    Signature(
        "missing-kernel",
        "The image has no device code for a GPU that it was given.",
        "Take the image for this GPU (`rocm-images pick`), and pass only that card's render node "
        "so that an integrated GPU stays hidden. HSA_OVERRIDE_GFX_VERSION is no cure: it can turn "
        "this error into wrong answers.",
        (
            "invalid device function",
            "no kernel image is available",
            "device kernel image is invalid",
            "hipError(?:NoBinaryForGpu|InvalidImage|InvalidDeviceFunction)",
        ),
        fatal=True,
    ),
    Signature(
        "missing-tensile",
        "rocBLAS or hipBLASLt lacks its kernel files for this GPU.",
        "Take the image for this GPU (`rocm-images pick`); `rocm-images inspect` lists an image's "
        "targets. If only hipBLASLt complains, TORCH_BLAS_PREFER_HIPBLASLT=0 avoids it.",
        ("rocBLAS error: Cannot read", "rocblaslt error: (?:Cannot read|Could not load)"),
    ),
    Signature(
        "triton-resources",
        "A Triton kernel needs more on-chip memory than the GPU has. /dev/shm is not involved.",
        "Choose another attention backend or dtype. For gpt-oss, check that the triton_kernels "
        "package is installed.",
        ("out of resource: (?:shared memory|threads)",),
    ),
    Signature(
        "gpu-memory",
        "The GPU has too little free memory.",
        "Stop other jobs on the card, lower --gpu-memory-utilization or --max-model-len, or take "
        "a smaller model.",
        (
            "on startup is less than desired GPU memory utilization",
            "HIP out of memory",
            "CUDA out of memory",
            "No available memory for the cache blocks",
            "is larger than the available KV cache memory",
            "HSA_STATUS_ERROR_OUT_OF_RESOURCES",
        ),
    ),
)

_INSTALLATION = (
    Signature(
        "cuda-wheel",
        "A CUDA build of torch or vLLM has replaced the ROCm one.",
        "Check that torch.version.hip is set. Install further packages under a constraints file "
        "that pins torch, Triton and vLLM.",
        (
            "Found no NVIDIA driver on your system",
            r"lib(?:cudart|torch_cuda|c10_cuda)\.so[.\d]*: cannot open shared object file",
        ),
    ),
    Signature(
        "amdsmi",
        "The amdsmi module, by which vLLM recognises ROCm, is missing or of another release.",
        "Use the amdsmi from the image's own ROCm (share/amd_smi), not one from another index.",
        ("undefined symbol: amdsmi_", "Failed to import from amdsmi"),
    ),
    Signature(
        "amdsmi",
        "The amdsmi module, by which vLLM recognises ROCm, is missing.",
        "Install it from share/amd_smi of the image's own ROCm. A cpu image needs none.",
        ("No module named 'amdsmi'",),
        weight="hint",
    ),
    Signature(
        "abi-mismatch",
        "A native extension was built against another torch, or refers to code that was left out.",
        "Rebuild vLLM against the installed torch, and do not upgrade torch inside the image.",
        ("undefined symbol: ",),
    ),
    Signature(
        "missing-extension",
        "One of vLLM's native extensions cannot be loaded. vLLM only warns, and fails later.",
        "Do not start from a vLLM source folder, which hides the installed package. "
        "`rocm-images inspect IMAGE` loads each extension and says what is missing.",
        # A CPU library registers its operators and then fails to import, by design.
        (r"Failed to import from vllm\._(?!.{0,200}does not define module export)",),
    ),
    Signature(
        "missing-op",
        "Python code calls an operator that the native extensions lack.",
        "Look for an earlier 'Failed to import' warning. Without one, this build has no such "
        "operator on ROCm: turn off the feature that uses it, or take another vLLM release.",
        (r"'_OpNamespace' '\w+' object has no attribute",),
    ),
    Signature(
        "missing-flash-attention",
        "A model with latent attention, such as DeepSeek, needs flash-attention, which is missing.",
        "Use an image with the flash-attention component. VLLM_MLA_DISABLE=1 does without it, at "
        "the price of a much larger KV cache.",
        ("No valid MLA prefill backend found", "ROCm platform requires upstream flash-attn"),
    ),
    Signature(
        "schema-mask",
        "A token was sampled that the request's schema or grammar forbids, so the request ended.",
        "With ngram_gpu speculation on vLLM 0.23 to 0.31, use an image with the backports of this "
        "project. Otherwise try it without speculative decoding.",
        ("Failed to advance FSM for request", "grammar rejected tokens"),
    ),
    Signature(
        "true16-assembly",
        "The compiler addresses 16-bit registers, and refuses inline assembly that does not.",
        "For v_cvt_f16_f32 in vLLM's dtype_float16.cuh, add the set 'true16' to 'patch_sets'.",
        ("operands are not valid for this GPU or mode",),
    ),
    Signature(
        "build-without-gpu",
        "A build asked the GPU for its target, found none, and used the warning as a flag.",
        "Name the targets in PYTORCH_ROCM_ARCH and GPU_ARCHS.",
        ("offload-arch failed with return code",),
    ),
    Signature(
        "jit-toolchain",
        "Triton or AITER compiles at run time, and the compiler or its headers are missing.",
        "Keep a C compiler and the Python headers in the final image; AITER also needs the HIP "
        "headers and the SDK's clang.",
        (
            "Failed to find C compiler",
            r"fatal error: '?(?:Python|stdlib|hip/hip_runtime)\.h",
            r"could not exec\b",
            r"\[aiter\] failed jit build",
        ),
    ),
    Signature(
        "cpu-speculative-decoding",
        "vLLM 0.23 and 0.24 cannot start speculative decoding on the CPU back end.",
        "Use an image with the backports of this project, or vLLM 0.25 or later.",
        ("got an unexpected keyword argument 'USE_FP64_GUMBEL'",),
    ),
)

_HOST = (
    Signature(
        "device-access",
        "The container cannot open the GPU. This says nothing about the image.",
        "Pass /dev/kfd and the card's /dev/dri/renderD node, and add the numeric groups that own "
        "them on the host. `rocm-images pick` prints the command.",
        (
            "Unable to open /dev/kfd",
            "No (?:HIP|CUDA) GPUs are available",
            "Could not initialize Tensile host: No devices found",
            "no ROCm-capable device is detected",
            "AMDSMI_STATUS_(?:FILE_ERROR|NO_PERM)",
        ),
    ),
    Signature(
        "unknown-user",
        "The container's user id has no account, and torch asks for its name.",
        "Set USER and a writable HOME in the container.",
        (r"getpwuid\(\): uid not found",),
    ),
    Signature(
        "shm-size",
        "The container's /dev/shm is too small.",
        "Pass --ipc=host or --shm-size=8g; Podman refuses both together. On Kubernetes, mount an "
        "emptyDir with medium Memory at /dev/shm.",
        ("Error while creating shared memory segment", r"Bus error\b"),
    ),
    Signature(
        "rccl-ipc",
        "The GPUs cannot share memory between processes.",
        "Try HSA_ENABLE_IPC_MODE_LEGACY=0; then NCCL_P2P_DISABLE=1 with "
        "--disable-custom-all-reduce.",
        ("hipIpc(?:Get|Open)MemHandle failed", "no transport for peer"),
    ),
    Signature(
        "parallel-size",
        "The parallel size does not fit the model or the visible GPUs.",
        "Choose a --tensor-parallel-size that divides the model's attention heads, and pass that "
        "many GPUs to the container.",
        ("must be divisible by tensor parallel size", r"World size \(\d+\) is larger than"),
    ),
    Signature(
        "unsupported-model",
        "This vLLM release cannot load the model's architecture.",
        "Read the traceback for an import that failed. Otherwise take a newer vLLM, in an image "
        "for this GPU (`rocm-images pick`).",
        (r"Model architectures \[.{0,300}\] (?:are not supported|failed to be inspected)",),
    ),
)

_SYMPTOMS = (
    Signature(
        "no-platform",
        "vLLM found no GPU platform: no access to the device, no amdsmi, or a CUDA build.",
        "Run with VLLM_LOGGING_LEVEL=DEBUG, which prints why ROCm was rejected.",
        ("Failed to infer device type", "running on UnspecifiedPlatform"),
        weight="symptom",
    ),
    Signature(
        "hip-error",
        "A HIP call failed. The fault may lie in an earlier kernel.",
        "Run with AMD_SERIALIZE_KERNEL=3 so that the traceback names the kernel. ROCm builds of "
        "torch also say 'CUDA error', so that phrase does not prove a CUDA build.",
        ("HIP error: ", "CUDA error: ", "aborting with error ?: HSA_STATUS_ERROR"),
        weight="symptom",
    ),
    Signature(
        "rccl-error",
        "Communication between the GPUs failed or timed out.",
        "Run with NCCL_DEBUG=INFO. Try NCCL_PROTO=Simple, then NCCL_P2P_DISABLE=1.",
        ("NCCL error", "Watchdog caught collective operation timeout"),
        weight="symptom",
    ),
    Signature(
        "engine-died",
        "vLLM's engine or one of its workers ended or stopped answering.",
        "Read the first traceback above this line. If there is none, look in the host's dmesg for "
        "the out-of-memory killer or a GPU reset.",
        (
            "died unexpectedly",
            "EngineCore (?:encountered a fatal error|failed to start)",
            "Engine core initialization failed",
            "EngineDeadError",
            r"RPC call to \w+ timed out",
        ),
        weight="symptom",
    ),
)

_HINTS = (
    Signature(
        "worker-stall",
        "A worker was silent for a minute: a slow start, or a hang. /dev/shm is not too small.",
        "A cold start can take over five minutes. If it lasts, try --enforce-eager or "
        "--no-async-scheduling; with several GPUs, NCCL_PROTO=Simple.",
        ("No available shared memory broadcast block found",),
        weight="hint",
    ),
    Signature(
        "host-config",
        "RCCL warns about a host setting that can make several GPUs hang.",
        "If the server hangs, boot with iommu=pt and turn off NUMA auto-balancing.",
        ('Missing "iommu=pt"', "NUMA auto balancing enabled"),
        weight="hint",
    ),
    Signature(
        "slow-path",
        "vLLM fell back to a slower kernel, or turned graph capture off.",
        "Compare decode speed, and this line, with the previous image on the same card.",
        (
            "Selected RowWiseTorchFP8ScaledMMLinearKernel",
            r"Overriding (?:cudagraph_mode \S+ )?to NONE",
        ),
        weight="hint",
    ),
)

SIGNATURES = (*_GPU, *_INSTALLATION, *_HOST, *_SYMPTOMS, *_HINTS)
