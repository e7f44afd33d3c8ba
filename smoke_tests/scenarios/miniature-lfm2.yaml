format: 1
description: LFM2, which mixes short convolutions with attention.

servers:
  - {only: gpu, miniature: {of: LiquidAI/LFM2-1.2B}}
  - {only: cpu, vllm: ">=0.30", miniature: {of: LiquidAI/LFM2-1.2B}}  # Before, its convolution needs Triton.
