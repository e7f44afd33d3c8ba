format: 1
description: A prompt that has left a small cache comes back from the host's memory.
any_model: false

servers:
  - &server
    only: gpu
    miniature: {of: Qwen/Qwen3-8B, narrow: true}
    arguments: &small {kv-offloading-size: 0.25, max-model-len: 2048, num-gpu-blocks-override: 160}
  - <<: *server
    miniature: {of: google/gemma-4-26B-A4B-it, narrow: true, config: {sliding_window: 128}}
    arguments: {<<: *small, num-gpu-blocks-override: 56, max-num-batched-tokens: 256}  # of 128 tokens
  - <<: *server
    miniature: {of: Qwen/Qwen3.5-35B-A3B, narrow: true}
    arguments: {<<: *small, num-gpu-blocks-override: 12, max-num-seqs: 4, enable-prefix-caching: true}
  - <<: *server
    only: cpu
    arguments:
      enable-prefix-caching: false
      max-num-batched-tokens: 2048  # This connector cannot store a prompt in chunks.
      kv-transfer-config: {kv_connector: ExampleConnector, kv_role: kv_both, kv_connector_extra_config: {shared_storage_path: kv}}

traffic:
  - &first {completion: "{shared:450}", parameters: {max_tokens: 8, ignore_eos: true}, expect: {noise: true}}
  - &others {<<: *first, completion: "{letters:1200-1900}", concurrent: 4, times: 2, only: gpu}
  - {<<: *first, counters: {"vllm:external_prefix_cache_hits_total": 256}}
  # Some of these hit the card's cache and some the host's, while others push both out.
  - *others
  - {<<: *first, together: true, completion: "{shared:450} {letters:1-300}", concurrent: 4, times: 2}
