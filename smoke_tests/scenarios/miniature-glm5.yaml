format: 1
description: GLM-5 in FP8 by block, whose sparse attention reads only the keys that an indexer picks.
needs: [fp8, aiter]

servers:
  - {miniature: {of: zai-org/GLM-5, quantisation: fp8-block}, environment: {VLLM_ROCM_USE_AITER: 1}}
