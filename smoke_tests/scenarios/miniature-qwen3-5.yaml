format: 1
description: Qwen3.5, which mixes linear with gated attention, and has vision, experts and a head for drafts.

servers:
  - miniature: &35b {of: Qwen/Qwen3.5-35B-A3B}
  - {only: gpu, miniature: {<<: *35b, quantisation: gptq}}
  - &drafting
    only: gpu
    miniature: {of: Qwen/Qwen3.5-27B, config: {text_config: {mtp_num_hidden_layers: 1}}}
    arguments: {speculative-config: {method: mtp, num_speculative_tokens: 2}, max-num-seqs: 40}
  - <<: *drafting
    miniature:
      <<: *35b
      quantisation: fp8-block
      # Its attention comes first here, since FP8 would hide a fault of it in the last layer.
      config: {text_config: {mtp_num_hidden_layers: 1, layer_types: &first [full_attention, linear_attention]}}
      gains: {o_proj: 3, out_proj: 3}
    margins: &fp8 {token: 4, mean: 0.28}
  - {only: gpu, miniature: {of: Qwen/Qwen3.5-27B, quantisation: compressed-int4}}
  - only: gpu
    miniature:
      of: Qwen/Qwen3.5-27B
      quantisation: fp8-block
      config: {text_config: {layer_types: *first}}
      gains: {o_proj: 3.5, out_proj: 2.2, down_proj: 0.4}
    arguments: {kv-cache-dtype: fp8}
    margins: *fp8
  - {needs: aiter, miniature: *35b, environment: &aiter {VLLM_ROCM_USE_AITER: 1}}
  - {needs: aiter-radeon, miniature: *35b, environment: *aiter}
