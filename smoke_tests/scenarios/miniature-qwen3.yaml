format: 1
description: Qwen3, which is dense, in GPTQ and in FP8 by block.

servers:
  - {only: gpu, miniature: {of: Qwen/Qwen3-8B, quantisation: gptq}}
  - {only: gpu, miniature: &fp8 {of: Qwen/Qwen3-8B, quantisation: fp8-block}}
  - {only: cpu, miniature: {of: Qwen/Qwen3-8B, narrow: true}}
  - {needs: aiter, miniature: *fp8, environment: &aiter {VLLM_ROCM_USE_AITER: 1}}
  - {needs: aiter-radeon, miniature: *fp8, environment: *aiter}
