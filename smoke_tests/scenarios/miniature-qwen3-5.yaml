format: 1
description: Qwen3.5, which mixes linear with gated attention, and has vision, experts and a head for drafts.

servers:
  - miniature: &35b {of: Qwen/Qwen3.5-35B-A3B}
  - {only: gpu, miniature: {<<: *35b, quantisation: gptq}}
  - &drafting
    only: gpu
    miniature: {of: Qwen/Qwen3.5-27B, config: &head {text_config: {mtp_num_hidden_layers: 1}}}
    arguments: {speculative-config: {method: mtp, num_speculative_tokens: 2}, max-num-seqs: 40}
  - <<: *drafting
    miniature: {<<: *35b, quantisation: fp8-block, config: *head}
    margins: &fp8 {token: 4, mean: 0.28}  # The usual ones would let a fault of its one attention layer pass.
  - {only: gpu, miniature: {of: Qwen/Qwen3.5-27B, quantisation: compressed-int4}}
  - {only: gpu, miniature: {of: Qwen/Qwen3.5-27B, quantisation: fp8-block}, arguments: {kv-cache-dtype: fp8}, margins: *fp8}
  - {needs: aiter, miniature: *35b, environment: &aiter {VLLM_ROCM_USE_AITER: 1}}
  - {needs: aiter-radeon, miniature: *35b, environment: *aiter}
