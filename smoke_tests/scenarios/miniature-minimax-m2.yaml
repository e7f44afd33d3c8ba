format: 1
description: MiniMax-M2, which norms all heads together and rotates half of each.

servers:
  - only: gpu
    miniature: &fp8 {of: MiniMaxAI/MiniMax-M2, quantisation: fp8-block}
    margins: &margins {token: 4, mean: 0.35}  # A fault of its attention is too near the usual ones.
  - {only: gpu, miniature: {of: MiniMaxAI/MiniMax-M2, quantisation: compressed-int4}}
  - {only: cpu, miniature: {of: MiniMaxAI/MiniMax-M2, narrow: true}}
  - needs: aiter
    miniature: *fp8
    margins: *margins
    parallel: [1, 2]
    # As in vLLM's recipe.
    arguments: {attention-backend: ROCM_AITER_FA}
    environment: {VLLM_ROCM_USE_AITER: 1, VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT: 1}
