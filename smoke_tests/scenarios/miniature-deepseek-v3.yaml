format: 1
description: DeepSeek-V3, with latent attention and experts that are routed in groups.

servers:
  - &server
    needs: aiter
    miniature: {of: deepseek-ai/DeepSeek-V3, quantisation: fp8-block}
    environment: {VLLM_ROCM_USE_AITER: 1}
    margins: {token: 4, mean: 0.42}  # so that a wrong expert scale shows
  - {<<: *server, parallel: 8, arguments: {kv-cache-dtype: fp8}}
  - only: cpu
    vllm: ">=0.30"  # Earlier CPU back ends refuse latent attention.
    parallel: 2
    miniature: {of: deepseek-ai/DeepSeek-V3, narrow: true, config: {num_attention_heads: 16, num_key_value_heads: 16}}
    environment: {OMP_NUM_THREADS: 1}
