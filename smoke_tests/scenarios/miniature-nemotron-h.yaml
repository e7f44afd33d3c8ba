format: 1
description: Nemotron 3, which mixes Mamba-2 with attention and experts without a gate.

servers:
  - {only: gpu, miniature: &30b {of: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16}}
  - {only: cpu, vllm: ">=0.36", miniature: *30b}  # Earlier CPU back ends refuse it.
