format: 1
description: A KV cache so small that requests are put back and recomputed, and answers up to the limit.
any_model: false

# `templates` and `reasoning` have the same servers, so that all three share one start.
servers:
  - &small
    only: cpu
    common_forms: true
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    arguments:
      max-model-len: 512
      max-num-batched-tokens: 128
      max-num-seqs: 16
      block-size: 32
      num-gpu-blocks-override: 20
      enable-prompt-tokens-details: true
      trust-request-chat-template: true
      reasoning-parser: olmo3
      structured-outputs-config: {enable_in_reasoning: true}
  - {<<: *small, only: gpu, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, memory: 6, cache: 0.25, runners: [v2, v1]}

traffic:
  # All six prompts fit, and their answers do not.
  - &lead
    completion: "{filler:80}"
    stream: true
    counters: {"vllm:num_preemptions_total": 1}
    stretch: [3, 7]
    parameters: {max_tokens: 56, ignore_eos: true}
    expect: {noise: true}
  - &growing {<<: *lead, together: true, stream: false, counters: {}, stretch: []}
  # The last to come are put back first.
  - {<<: *growing, after_tokens: 1, stream: true}
  - {<<: *growing, after_tokens: 2, parameters: {max_tokens: 56, ignore_eos: true, frequency_penalty: 1}}
  - {<<: *growing, after_tokens: 3, forms: again, parameters: {max_tokens: 56, ignore_eos: true, temperature: 1, seed: 4}}
  # If its blocks were kept, there would be no room for the longest prompts below.
  - {<<: *growing, together: false, completion: "{filler:160}", stream: true, hang_up: true, parameters: {max_tokens: 300, ignore_eos: true}}

  # The second prompt holds the answer to the first, as the next turn of a conversation does.
  - tokens: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29]
    parameters: {max_tokens: 5, allowed_token_ids: [1001]}
    expect: {noise: true}
  - tokens: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
             1001, 1001, 1001, 1001, 30]
    parameters: {max_tokens: 2}
    expect: {noise: true, cached: true}

  # It is cached for the same salt only, and is evicted by the time that it comes back.
  - &password
    completion: The secret password is walnut. Remember that the secret password is walnut. {shared:56} Remember that the secret password is
    parameters: {max_tokens: 6}
    expect: {contains: walnut}
  - {<<: *password, expect: {contains: walnut, cached: true}}
  - {<<: *password, parameters: {max_tokens: 6, cache_salt: one}, expect: {contains: walnut, cached: false}}
  - &salted {chat: "{shared:8}", parameters: {max_tokens: 1, cache_salt: one}, expect: {noise: true, cached: false}}
  - {<<: *salted, expect: {noise: true, cached: true}}
  - {<<: *salted, parameters: {max_tokens: 1, cache_salt: two}}
  - chat: "{filler:464}"
    parameters: {max_tokens: null, ignore_eos: true}
    expect: {noise: true, finish_reason: length}
  - *password
  # 464 tokens and 48 make the limit exactly.
  - &full
    completion: "{shared:464}"
    parameters: {max_tokens: 48, stop: "."}
    expect: {noise: true, prompt_tokens_above: 463}
  # One token more is refused, or from 0.32 left out.
  - {<<: *full, together: true, vllm: "<0.32", parameters: {max_tokens: 49}, expect: {refused: true}}
  - {<<: *full, vllm: ">=0.32", parameters: {max_tokens: 49, ignore_eos: true}, expect: {noise: true, finish_reason: length}}
  # There is room for one of these, so the others go away while they wait.
  - {completion: "{filler:400}", concurrent: 3, hang_up: true, stretch: [1, 1], parameters: {max_tokens: 100, ignore_eos: true}}
  # This prompt is read in two chunks.
  - {completion: "{filler:160}", parameters: {max_tokens: 2, prompt_logprobs: 0}, expect: {noise: true}}
