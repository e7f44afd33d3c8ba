format: 1
description: Many settings at once, and requests at the limits of a small cache that vLLM fits the model to.
any_model: false

# tests/unit/smoke/test_pairs.py checks that each pair of features meets, here or elsewhere.
servers:
  - &windowed
    only: cpu
    vllm: ">=0.35"
    memory: 2
    adapter: tuned
    parallel: 2
    environment: {OMP_NUM_THREADS: 1}
    arguments: &settings
      <<: &shared
        max-model-len: -1
        skip-mm-profiling: null
        enable-prefix-caching: true
        scheduling-policy: priority
        stream-interval: 2
        structured-outputs-config: {backend: guidance}
        chat-template-content-format: openai
        mm-processor-cache-type: shm
        mm-processor-cache-gb: 0.25
      limit-mm-per-prompt: {image: 2}
      max-num-batched-tokens: 64
      max-num-seqs: 8
      block-size: 32
      num-gpu-blocks-override: 12
    miniature:
      of: google/gemma-3-4b-it
      narrow: true
      processor: {image_seq_length: 1, size: {height: 32, width: 32}}
      config:
        mm_tokens_per_image: 1  # The CPU back end does not let a picture's tokens see each other.
        text_config:
          {hidden_size: 128, num_attention_heads: 4, num_key_value_heads: 2, head_dim: 64, query_pre_attn_scalar: 64,
           sliding_window: 64, max_position_embeddings: 4096}
        vision_config: {hidden_size: 128, num_attention_heads: 2, image_size: 32, patch_size: 8}
  - <<: *windowed
    vllm: "<0.35"
    arguments:
      <<: *settings
      speculative-config: &drafts {method: ngram, num_speculative_tokens: 3, prompt_lookup_min: 1, prompt_lookup_max: 3}
  - &on-a-gpu
    <<: *windowed
    only: gpu
    vllm: null
    parallel: [1, 2]
    environment: {}
    arguments: &speculating
      <<: *settings
      speculative-config: {<<: *drafts, method: ngram_gpu}
      num-gpu-blocks-override: 16  # With async scheduling, the window takes more of them.
  - <<: *on-a-gpu
    needs: fp8
    arguments: {<<: *speculating, kv-cache-dtype: fp8}

  - &hybrid
    only: gpu
    vllm: null
    memory: 2
    adapter: tuned
    parallel: [1, 2]
    arguments: &stateful
      <<: *shared
      max-num-batched-tokens: 256  # a block at least, whose size follows from that of the state
      max-num-seqs: 4
      num-gpu-blocks-override: 8
    miniature:
      of: Qwen/Qwen3.5-27B
      gains: {o_proj: 1.5, q_norm: 2, embed_tokens: 2.5}  # the usual ones
      narrow: true
      processor: {size: {shortest_edge: 4096, longest_edge: 16384}}
      config:
        text_config:
          {hidden_size: 128, num_attention_heads: 4, num_key_value_heads: 2, linear_num_key_heads: 2,
           linear_num_value_heads: 2, max_position_embeddings: 2048}
        vision_config: {hidden_size: 128, num_heads: 2, out_hidden_size: 128}
  - {<<: *hybrid, needs: fp8, arguments: {<<: *stateful, kv-cache-dtype: fp8}}
  - &hybrid-on-the-cpu
    <<: *hybrid
    only: cpu
    vllm: ">=0.35"
    parallel: 1
    arguments: {<<: *stateful, num-gpu-blocks-override: 6}  # Its blocks are larger.
    environment: {VLLM_ENABLE_V1_MULTIPROCESSING: 0, OMP_NUM_THREADS: 1}
  - <<: *hybrid-on-the-cpu
    vllm: "<0.35"  # 0.23 copies a cached state with Triton, which the cpu images lack.
    arguments: {<<: *stateful, num-gpu-blocks-override: 5, enable-prefix-caching: false}

traffic:
  # Pictures and the adapter, with what the common forms ask of text.
  - &picture
    messages:
      - role: user
        content: [{type: image_url, image_url: {url: "{image:red}"}}, &words {type: text, text: "{letters:40}"}]
    model: tuned
    stream: true
    parameters:
      {n: 2, temperature: 0.8, top_k: 20, seed: 3, allowed_token_ids: [40, 41, 42, 43], max_tokens: 6, min_tokens: 3,
       stop: ["7"], frequency_penalty: 0.8, structured_outputs: {regex: "[ -~]+"}}
    expect: {noise: true}
  - &blue
    <<: *picture
    messages: [{role: user, content: [{type: image_url, image_url: {url: "{image:blue}"}}, *words]}]
    together: true
    stream: false
    parameters: {max_tokens: 6, priority: -1}
  - {<<: *blue, model: null, forms: plain}

  # Each choice alone fills the cache, so one has to be put back until the other has ended.
  - <<: *picture
    counters: {"vllm:num_preemptions_total": 1}
    parameters:
      {max_tokens: null, ignore_eos: true, n: 2, temperature: 1.2, seed: 1, frequency_penalty: 0.1, min_tokens: 3,
       stop: [never], allowed_token_ids: [40, 41, 42, 43]}
    expect: {noise: true, finish_reason: length}

  # Cut to fit, these are the longest prompts that the server takes. Uncut, they are refused.
  - &full
    completion: "{letters:2100}"
    parameters: {max_tokens: 1, truncate_prompt_tokens: -1}
    expect: {noise: true}
  - <<: *full
    together: true
    model: tuned
    parameters: {max_tokens: 4, truncate_prompt_tokens: -1, priority: -1, prompt_logprobs: 0, structured_outputs: {regex: "[0-9]+"}}
    expect: {noise: true, matches: "[0-9]+"}
  - {<<: *full, together: true, parameters: {max_tokens: 1}, expect: {refused: true}}
  - {<<: *full, together: true, completion: "{letters:8}", parameters: {max_tokens: 4}}
