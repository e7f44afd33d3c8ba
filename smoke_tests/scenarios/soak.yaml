format: 1
description: Thousands of mixed requests through small caches, with no stall, slowdown or leak.
any_model: false

servers:
  - &server
    only: gpu
    vllm: null
    memory: 2
    adapter: tuned
    # The log's hit rates are over a thousand requests, and so would grow for most of the soak.
    environment: &quiet {VLLM_LOGGING_LEVEL: WARNING, TOKENIZERS_PARALLELISM: "false"}
    arguments:
      max-model-len: 256
      kv-cache-memory-bytes: null
      skip-mm-profiling: null
      max-num-batched-tokens: 96  # and as many pictures in the encoder's cache
      max-num-seqs: 24
      block-size: 32
      num-gpu-blocks-override: 48
      mm-processor-cache-gb: 0.0007  # about 60 pictures in float32
      chat-template-content-format: openai
      limit-mm-per-prompt: {image: 2}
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
  - <<: *server
    only: cpu
    environment:
      <<: *quiet
      # As with one GPU, the engine then holds the worker, and neither spins while it waits for the other.
      VLLM_ENABLE_V1_MULTIPROCESSING: 0
      OMP_NUM_THREADS: 1
      # It keeps a kernel for each size of batch, and would otherwise fill for longer than the soak lasts.
      ONEDNN_PRIMITIVE_CACHE_CAPACITY: 16

soak:
  counters: {"vllm:prefix_cache_hits_total": 1, "vllm:mm_cache_hits_total": 1}
  traffic:
    # Each feature comes 50 times or more, so that one entry left behind by each is a leak.
    - {completion: "{one-of:9999}", times: 10, parameters: {max_tokens: 4, ignore_eos: true}}
    - {completion: "{one-of:9999} {letters:1-120}", times: 50, parameters: {max_tokens: 1}}
    - {completion: "{one-of:9999} {letters:40}", times: 6, parameters: {max_tokens: 40, ignore_eos: true}}
    - {completion: "{one-of:4} {shared:16}", times: 50, model: tuned, stream: true, parameters: {max_tokens: 3}}
    - {completion: "{one-of:9999}", times: 50, parameters: {max_tokens: 2, logprobs: 2, prompt_logprobs: 1, echo: true}}
    - {completions: ["{one-of:9999}", "{one-of:9999}"], times: 10, parameters: {max_tokens: 2}}
    - chat: "{one-of:9999}"
      times: 50
      parameters: {max_tokens: 3, n: 2, temperature: 1, top_p: 0.9, seed: 1, cache_salt: "{one-of:9999}", stop: [e], presence_penalty: 1}
    - &grammar
      chat: "{one-of:9999}"
      times: 25
      parameters: {max_tokens: 3, structured_outputs: {regex: "[0-9]+"}, logprobs: true}
    - {<<: *grammar, stream: true, parameters: {max_tokens: 3, response_format: {type: json_object}, bad_words: [the]}}
    - messages: [{role: user, content: [&new {type: image_url, image_url: {url: "{picture:999999999}"}}, *new]}]
      times: 32
      parameters: {max_tokens: 2}
    # These pictures come again after they were evicted, and after a request that never reached the engine.
    - &again
      messages: [{role: user, content: [{type: image_url, image_url: {url: "{picture:30}"}}, *new]}]
      times: 50
      stream: true
      parameters: {max_tokens: 2}
    - {<<: *again, times: 10, stream: false, hang_up: true}
    - {<<: *again, times: 10, stream: false, parameters: {allowed_token_ids: [9999999]}, expect: {refused: true}}
    - &leaving {chat: "{one-of:9999}", times: 20, hang_up: true, stream: true, parameters: {max_tokens: 100, ignore_eos: true}}
    - {<<: *leaving, stream: false, parameters: {max_tokens: 100, ignore_eos: true, n: 2, temperature: 1}}
    - {completion: "{one-of:9999} {letters:300}", times: 40, expect: {refused: true}}

# The reference judges these, which meet caches that have turned over and go on doing so.
traffic:
  - &text {completion: "{letters:1-150}", concurrent: 6, times: 2, parameters: {max_tokens: 8}, expect: {noise: true}}
  - {<<: *text, together: true, concurrent: 2, times: 1, model: tuned}
  - &red
    messages: [{role: user, content: [{type: image_url, image_url: {url: "{image:red}"}}, &which {type: text, text: Which?}]}]
    times: 2
    parameters: {max_tokens: 4}
    expect: {noise: true}
  - {<<: *red, together: true, messages: [{role: user, content: [{type: image_url, image_url: {url: "{image:blue}"}}, *which]}]}
