format: 1
description: Qwen2.5 in AWQ. It is dense, with biases, and seven query heads share each key.

servers:
  - {only: gpu, miniature: &awq {of: Qwen/Qwen2.5-7B-Instruct, quantisation: awq}}
  - {only: cpu, miniature: {of: Qwen/Qwen2.5-7B-Instruct, narrow: true, config: {hidden_size: 896, num_attention_heads: 7, num_key_value_heads: 1}}}
  - {needs: aiter, miniature: *awq, environment: &aiter {VLLM_ROCM_USE_AITER: 1}}
  - {needs: [fp8, aiter-radeon], miniature: *awq, environment: *aiter}  # Only the Radeons with FP8 prefer AITER's attention.
