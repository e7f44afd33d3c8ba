format: 1
description: Llama 3, which is dense, also in the 8-bit formats that have one scale for a tensor or a channel.

servers:
  - {only: gpu, miniature: &8b {of: meta-llama/Llama-3.1-8B-Instruct}}
  - miniature: {of: meta-llama/Llama-3.2-1B-Instruct}
  - {only: gpu, miniature: &fp8 {<<: *8b, quantisation: fp8}}
  - {only: gpu, miniature: {<<: *8b, quantisation: quark-fp8}}
  - {only: gpu, miniature: {<<: *8b, quantisation: compressed-int8}}
  - only: cpu
    vllm: ">=0.35"  # Earlier CPU back ends cannot load FP8 by tensor.
    miniature: {<<: *8b, narrow: true, quantisation: quark-fp8}
    arguments: {dtype: bfloat16}
  - {only: cpu, miniature: {<<: *8b, narrow: true, quantisation: compressed-int8}}
  - {needs: aiter, miniature: *fp8, environment: &aiter {VLLM_ROCM_USE_AITER: 1}, arguments: {kv-cache-dtype: fp8}}
  - {needs: [fp8, aiter-radeon], miniature: *8b, environment: *aiter}  # Only the Radeons with FP8 prefer AITER's attention.
