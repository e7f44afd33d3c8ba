format: 1
description: Qwen3's mixture of experts, also quantised and with its experts spread over GPUs.

servers:
  - miniature: &30b {of: Qwen/Qwen3-30B-A3B}
  - {only: gpu, miniature: {<<: *30b, quantisation: awq}}
  - {only: gpu, miniature: &fp8 {<<: *30b, quantisation: fp8-block}}
  - {needs: aiter, miniature: *fp8, environment: &aiter {VLLM_ROCM_USE_AITER: 1}}
  - {needs: aiter-radeon, miniature: *fp8, environment: *aiter}
  - {only: gpu, miniature: *30b, parallel: [2, 4], arguments: {enable-expert-parallel: true}}
