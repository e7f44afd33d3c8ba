format: 1
description: GLM-5 in FP8 by block, whose sparse attention reads only the keys that an indexer picks.
needs: [fp8, aiter]

servers:
  - &server
    vllm: ">=0.30"
    miniature: &shape {of: zai-org/GLM-5, quantisation: fp8-block}
    environment: {VLLM_ROCM_USE_AITER: 1}
  - <<: *server
    vllm: "<0.30"  # Its transformers rotates the indexer's keys by halves, whatever the model says.
    miniature: {<<: *shape, config: {indexer_rope_interleave: false}}
