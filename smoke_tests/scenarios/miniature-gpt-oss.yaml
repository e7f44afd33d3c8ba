format: 1
description: gpt-oss, which has attention sinks, a short sliding window and experts in MXFP4.

servers:
  - {only: gpu, miniature: &mxfp4 {of: openai/gpt-oss-20b, quantisation: mxfp4}}
  - &cpu {only: cpu, vllm: ">=0.35", miniature: {of: openai/gpt-oss-20b, narrow: true}}
  - {<<: *cpu, vllm: ">=0.23,<0.35", arguments: {dtype: bfloat16}}  # Their sinks have no other data type.
  - needs: aiter
    miniature: *mxfp4
    arguments: {attention-backend: ROCM_AITER_UNIFIED_ATTN}  # as in vLLM's recipe
    environment: &aiter {VLLM_ROCM_USE_AITER: 1}
    margins: {token: 4, mean: 0.45}  # AITER may round the experts' inputs to FP8.
  - {needs: aiter-radeon, miniature: *mxfp4, environment: *aiter}
