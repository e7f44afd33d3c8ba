format: 1
description: Qwen3-VL, which gives a picture's tokens positions in two dimensions, also with experts.

servers:
  - miniature: &4b {of: Qwen/Qwen3-VL-4B-Instruct}
  - {only: gpu, miniature: {of: Qwen/Qwen3-VL-30B-A3B-Instruct}}
  - {only: cpu, miniature: {of: Qwen/Qwen3-VL-30B-A3B-Instruct, narrow: true, config: {vision_config: {hidden_size: 144, num_heads: 2}}}}
  - {needs: aiter, miniature: *4b, environment: &aiter {VLLM_ROCM_USE_AITER: 1}}
  - {needs: [fp8, aiter-radeon], miniature: *4b, environment: *aiter}  # Only the Radeons with FP8 prefer AITER's attention.
