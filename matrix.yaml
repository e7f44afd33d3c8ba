# yaml-language-server: $schema=matrix.schema.json
# The images to build. docs/matrix.md is the guide to this file.
format: 1

images:
  - vllm: 0.23.0
    stack: rocm7.14
    components: [aiter, flash-attention]
  - vllm: 0.30.0
    stack: rocm10.0
    components: [aiter, flash-attention]
  - vllm: 0.35.0
    stack: rocm10.1
    targets: [all, rdna, instinct]
    components: [aiter, flash-attention]
  - vllm: 0.36.0
    stack: rocm10.1-torch2.14
    targets: [all, rdna, instinct]
    components: [aiter, flash-attention]
  - vllm: 0.23.0
    stack: cpu
    extensions: [_C_AVX2, spinloop]
  - vllm: 0.30.0
    stack: cpu
    extensions: [_C_AVX2, spinloop]
  - vllm: 0.35.0
    stack: cpu
    extensions: [_C_AVX2, spinloop]
    without:
      speculative-structured: The CPU back end cannot speculate without Triton.
  - vllm: 0.36.0
    stack: cpu
    extensions: [_C_AVX2, spinloop]
    without:
      speculative-structured: The CPU back end cannot speculate without Triton.

patch_sets: [backports]

scenarios: [burst, repeat, streaming, prefix-cache, long-context, speculative-structured, parallel,
            sampling, endings, request-forms, conversation, structured, tools, reasoning, templates,
            bad-requests, hang-ups, mixed, crowded, pairs, soak]

capabilities: [vision, embeddings, lora, moe, speed,
               kv-offloading, parallel-layouts,
               miniature-deepseek-v3, miniature-ernie, miniature-gemma4, miniature-gemma4-e,
               miniature-glm-flash, miniature-glm-v, miniature-glm4, miniature-gpt-oss,
               miniature-granite4, miniature-hy3, miniature-kimi-k2, miniature-laguna,
               miniature-lfm2, miniature-llama, miniature-llama4, miniature-minimax-m2,
               miniature-ministral, miniature-mistral, miniature-mixtral, miniature-nemotron-h,
               miniature-phi4, miniature-qwen2, miniature-qwen2-vl, miniature-qwen3,
               miniature-qwen3-5, miniature-qwen3-moe, miniature-qwen3-next, miniature-qwen3-vl]

vllm:
  0.23.0:
    sha256: 760269db3d9611e12e524681df1bca0977d5d2f5fcb4481cc34d33efc4ae7ff5
    gfx: [gfx906, gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1103,
          gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
    triton_kernels:  # ROCm's, as in upstream's image; its CMake would fetch the one for CUDA
      repository: https://github.com/ROCm/triton.git
      revision: 0f380657dbf3ee86eb57558ff71df24f03b5d4e7
    aiter:
      repository: https://github.com/ROCm/aiter.git
      revision: v0.1.13.post1
      overrides: [flydsl==0.1.4]  # it asks for 0.1.4.2, which has no wheel for Python 3.13
    flash_attention: &flash-attention-2-8
      repository: https://github.com/Dao-AILab/flash-attention.git
      revision: 0e60e394
      gfx: [gfx90a, gfx942, gfx950]
      triton_gfx: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1200, gfx1201]
    dependencies:
      - transformers==5.12.0  # the tested 5.5.3 is too old for three of its models
    unimportable:
      - &terratorch
        modules: [vllm.model_executor.models.terratorch]
        error: No module named 'terratorch'
        reason: An optional package for geospatial models, which upstream's image lacks too.
      - &without-torchaudio
        only: cpu
        modules: [vllm.model_executor.models.canary, vllm.model_executor.models.cohere_asr,
                  vllm.model_executor.models.funasr, vllm.model_executor.models.midashenglm]
        error: No module named 'torchaudio'
        reason: conda-forge has no torchaudio for this torch.
  0.30.0:
    sha256: 5f8f4e890c042ffa1c3e103f81c35e2d96f60a0a175ac43a4adbae7006bef62b
    gfx: [gfx906, gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1103,
          gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201, gfx1250]
    triton_kernels:
      repository: https://github.com/ROCm/triton.git
      revision: 0f380657dbf3ee86eb57558ff71df24f03b5d4e7
    aiter:
      repository: https://github.com/ROCm/aiter.git
      revision: v0.1.21.post1
      triton_gfx: [gfx1200, gfx1201]
    flash_attention: *flash-attention-2-8
    dependencies:
      - tokenizers==0.23.2  # the tested 0.23.1 leaks an object with every prompt
    unimportable: &later-unimportable
      - *terratorch
      - modules: [vllm.models.dots3_note]
        error: requires the CUDA flash attention extensions
        reason: vLLM has it for NVIDIA only.
      - *without-torchaudio
      - only: cpu
        modules: [vllm.models.dots3_note, vllm.models.inkling2, vllm.models.mistral.mistral_large4]
        reason: vLLM has them for GPUs only.
  0.35.0:
    sha256: 758a8282ddf63ef398bed8a94f4721f7030c97b87a9224ff3fae7039d83a538a
    gfx: [gfx906, gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1103,
          gfx1150, gfx1151, gfx1152, gfx1153, gfx1170, gfx1171, gfx1200, gfx1201, gfx1250]
    triton_kernels:
      repository: https://github.com/ROCm/triton.git
      revision: 3ef5021860f07f76820cce2e4c8e92d5e834bf39
    aiter:
      repository: https://github.com/ROCm/aiter.git
      revision: v0.1.30.post2
      triton_gfx: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153,
                   gfx1170, gfx1171, gfx1200, gfx1201]
    flash_attention:
      repository: https://github.com/Dao-AILab/flash-attention.git
      revision: 4a948e9c
      gfx: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1150, gfx1151, gfx1200, gfx1201]
    cpu_dependencies:
      - certifi  # not every mirror has the tested one
      - numpy<2.4  # mistral-common's bound for Python 3.12
    unimportable: *later-unimportable
  0.36.0:
    sha256: bed160ade6d9683b1001be352e5c8f23a32173185044aca96a8d0f23223f369a
    gfx: [gfx906, gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1103,
          gfx1150, gfx1151, gfx1152, gfx1153, gfx1170, gfx1171, gfx1200, gfx1201, gfx1250]
    triton_kernels:
      repository: https://github.com/ROCm/triton.git
      revision: 3ef5021860f07f76820cce2e4c8e92d5e834bf39
    aiter:
      repository: https://github.com/ROCm/aiter.git
      revision: v0.1.31.post1
      triton_gfx: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153,
                   gfx1170, gfx1171, gfx1200, gfx1201]
    flash_attention:
      repository: https://github.com/Dao-AILab/flash-attention.git
      revision: 4a948e9c
      gfx: [gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1150, gfx1151, gfx1200, gfx1201]
    cpu_dependencies: [certifi, numpy<2.4]
    unimportable: *later-unimportable

stacks:
  rocm7.14:
    recipe: rocm
    base: debian:trixie-slim
    python: "3.13"
    rocm: 7.14.1
    index: https://repo.amd.com/rocm/whl-multi-arch/
    torch: 2.11.0
    torchvision: 0.26.0
    torchaudio: 2.11.0
    gfx: [gfx906, gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1103,
          gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
    environment: &rocm-environment
      HIP_FORCE_DEV_KERNARG: 1
      HSA_NO_SCRATCH_RECLAIM: 1
      SAFETENSORS_FAST_GPU: 1
      TOKENIZERS_PARALLELISM: "false"
  rocm10.0:
    recipe: rocm
    base: debian:trixie-slim
    python: "3.13"
    rocm: 10.0.0
    index: https://stable.repo.amd.com/rocm/whl-next/
    torch: 2.12.0
    torchvision: 0.27.0
    torchaudio: 2.11.0
    triton: 3.8.0+git4cff872c.rocm10.0.0
    gfx: &device-packages
      [gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1101, gfx1102, gfx1103,
       gfx1150, gfx1151, gfx1152, gfx1153, gfx1200, gfx1201]
    environment: &rocm10-environment
      <<: *rocm-environment
      PYTORCH_NVML_BASED_CUDA_CHECK: 1  # keeps forking safe
      ROCPROFILER_QUEUE_INTERPOSITION: 0  # else the server hangs at exit
  rocm10.1:
    recipe: rocm
    base: debian:trixie-slim
    python: "3.13"
    rocm: 10.1.0
    index: https://stable.repo.amd.com/rocm/whl-next/
    torch: 2.13.0
    torchvision: 0.28.0
    torchaudio: 2.11.0.3
    triton: 3.8.0+git669b31ac.rocm10.1.0
    packages: [av, scipy, soundfile, soxr]  # they decode audio, as torchcodec does upstream
    gfx: *device-packages
    environment:
      <<: *rocm10-environment
      MIOPEN_DEBUG_CONV_DIRECT: 0  # these two solvers make 3D convolutions slow
      MIOPEN_DEBUG_CONV_GEMM: 0
  rocm10.1-torch2.14:
    recipe: rocm
    base: debian:trixie-slim
    python: "3.13"
    rocm: 10.1.0
    index: https://stable.repo.amd.com/rocm/whl-next/
    torch: 2.14.0
    torchvision: 0.29.2
    torchaudio: 2.11.1
    triton: 3.8.0+git669b31ac.rocm10.1.0
    packages: [av, scipy, soundfile, soxr]
    gfx: *device-packages
    environment:
      <<: *rocm10-environment
      MIOPEN_DEBUG_CONV_DIRECT: 0
      MIOPEN_DEBUG_CONV_GEMM: 0
  cpu:
    recipe: cpu
    base: debian:trixie-slim
    python: "3.12"
    conda: ["pytorch ==2.13.0 cpu_mkl*", "torchvision ==0.28.0 cpu*"]
    requirements: common.txt
    packages: [numba==0.65.0, pip, timm]

families:
  instinct:
    scenarios: [very-long-context]
    capabilities: &gpu-capabilities
      [accuracy, hybrid, mtp, latent-attention, int4, int4-moe, miniature-gemma3]
  rdna:
    scenarios: [very-long-context]
    capabilities: *gpu-capabilities
    environment:
      TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL: 1

targets:
  gfx908:
    enabled: false
    family: instinct
    products: [Instinct MI100]
    pci_ids: [738c]
  gfx90a:
    family: instinct
    products: [Instinct MI210, Instinct MI250, Instinct MI250X]
    pci_ids: [7408, 740c, 740f]
    least_rocm: "6.3"
  gfx942:
    family: instinct
    products: [Instinct MI300A, Instinct MI300X, Instinct MI308X, Instinct MI325X]
    pci_ids: [74a0, 74a1, 74a2, 74a5, 74a8, 74a9, 74b5, 74b6, 74b9, 74bd]
    least_rocm: "6.3"
    fp8: true
    aiter: true
    scenarios: [fp8-kv-cache, aiter-moe]
    capabilities: [fp8, fp8-moe, miniature-glm5]
  gfx950:
    family: instinct
    products: [Instinct MI350X, Instinct MI355X]
    pci_ids: [75a0, 75a3, 75b0, 75b3]
    least_rocm: "7.0"
    fp8: true
    aiter: true
    scenarios: [fp8-kv-cache, aiter-moe]
    capabilities: [fp8, fp8-moe, miniature-glm5]
  gfx1250:
    enabled: false
    family: instinct
    products: [Instinct MI450, Instinct MI455X]
    fp8: true
  gfx1030:
    enabled: false
    family: rdna
    products: [Radeon RX 6800, Radeon RX 6800 XT, Radeon RX 6900 XT, Radeon RX 6950 XT,
               Radeon PRO W6800, Radeon PRO V620]
    pci_ids: [73a1, 73a3, 73a5, 73ae, 73af, 73bf]
  gfx1100:
    family: rdna
    products: [Radeon RX 7900 XTX, Radeon RX 7900 XT, Radeon RX 7900 GRE, Radeon PRO W7800,
               Radeon PRO W7900]
    pci_ids: [7448, 7449, 744a, 744b, 744c, 745e]
    least_rocm: "6.3"
    environment: &gfx11-environment
      TORCH_BLAS_PREFER_HIPBLASLT: 1
  gfx1101:
    family: rdna
    products: [Radeon RX 7700 XT, Radeon RX 7800 XT, Radeon PRO W7700, Radeon PRO V710]
    pci_ids: [7460, 7461, 7470, 747e]
    least_rocm: "6.3"
    environment: *gfx11-environment
  gfx1102:
    enabled: false
    family: rdna
    products: [Radeon RX 7600, Radeon PRO W7500, Radeon PRO W7600]
    pci_ids: [7480, 7483, 7489]
  gfx1103:
    enabled: false
    family: rdna
    integrated: true
    products: [Radeon 780M]
    pci_ids: [15bf, 1900]
  gfx1150:
    family: rdna
    integrated: true
    products: [Radeon 890M, Strix Point]
    pci_ids: [150e]
    least_rocm: 7.0.2
    environment: *gfx11-environment
  gfx1151:
    family: rdna
    integrated: true
    products: [Radeon 8060S, Ryzen AI Max, Strix Halo]
    pci_ids: [1586]
    least_rocm: 7.0.2
    environment: *gfx11-environment
  gfx1200:
    family: rdna
    products: [Radeon RX 9060, Radeon RX 9060 XT]
    pci_ids: [7590]
    least_rocm: 6.4.1
    fp8: true
    scenarios: [fp8-kv-cache]
    capabilities: [fp8, fp8-moe]
  gfx1201:
    family: rdna
    products: [Radeon RX 9070, Radeon RX 9070 XT, Radeon RX 9070 GRE, Radeon AI PRO R9700,
               Radeon AI PRO R9600D]
    pci_ids: [7550, 7551]
    least_rocm: 6.4.1
    fp8: true
    scenarios: [fp8-kv-cache]
    capabilities: [fp8, fp8-moe]
