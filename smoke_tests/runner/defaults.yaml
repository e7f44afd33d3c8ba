# What a scenario's servers start from. It lies beside the runner so that a change here, like a
# change to the runner, makes earlier results stale. docs/scenarios.md describes the keys.
format: 1

gpu:
  model: Qwen/Qwen3-1.7B
  arguments:
    max-model-len: 4096
    max-num-batched-tokens: 2048
  memory: 6
  cache_arguments:
    max-model-len: 4096
    max-num-seqs: 160  # vLLM's own choice grows with the card, and with it the memory
  miniature_arguments:
    max-model-len: 16384
    max-num-seqs: 160  # a hybrid model needs room for each one's state
    kv-cache-memory-bytes: 1073741824  # so that several can share a card
  start_seconds: 1800  # AITER and Triton compile at the first start
  request_seconds: 300

cpu:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  arguments:
    max-model-len: 4096
    max-num-batched-tokens: 2048
    dtype: float32
    enforce-eager: true
  environment:
    VLLM_CPU_KVCACHE_SPACE: 1
    VLLM_CPU_OMP_THREADS_BIND: nobind  # bound threads crawl when another program wants the core
    OMP_WAIT_POLICY: passive
  miniature_arguments:
    max-model-len: 2048
    max-num-batched-tokens: 128  # the server warms up with that many
    max-num-seqs: 32
  miniature_environment:
    VLLM_ENABLE_V1_MULTIPROCESSING: 0  # The engine then holds the worker, as with one GPU.
  start_seconds: 1200
  request_seconds: 300

model_arguments:
  HuggingFaceTB/SmolLM2-135M-Instruct: &tools {enable-auto-tool-choice: true, tool-call-parser: hermes}
  HuggingFaceTB/SmolLM2-1.7B-Instruct: *tools

# In nats. benchmarks/README.md shows the runs that they come from.
margins:
  float32: {token: 0.02, mean: 0.005}
  half: {token: 0.8, mean: 0.07}

# For each server with `common_forms`. They suit any model that generates, and are short because so
# many servers get them. The ids from 40 to 43 are ASCII characters in each model's tokenizer.
common_forms:
  # This client goes away while the others are being answered.
  - {chat: Go on., stream: true, hang_up: true, parameters: {max_tokens: null, ignore_eos: true}}
  - &form
    chat: Say {marker}.
    together: true
    stream: true
    parameters:
      <<: &drawn {n: 2, temperature: 0.8, top_k: 20, seed: 3, allowed_token_ids: [40, 41, 42, 43],
                  max_tokens: 5, stop: ["7"], truncate_prompt_tokens: 9}
      min_tokens: 3
      frequency_penalty: 0.8
      structured_outputs: {regex: "[ -~]+"}
    expect: {noise: true}
  - <<: *form
    stream: false
    parameters:
      <<: &digits {structured_outputs: {regex: "[0-9]+"}, min_tokens: 3, max_tokens: 5, frequency_penalty: 0.8}
      prompt_logprobs: 0
    expect: &numeric {noise: true, matches: "[0-9]+"}
  - {completions: [One, "Two, {marker}"], together: true, stream: true, parameters: *digits, expect: *numeric}
  - &text
    completion: "{filler:16}"
    together: true
    parameters: {<<: *drawn, prompt_logprobs: 1}
    expect: {noise: true}
  - {<<: *text, completion: "a b a b a", parameters: {max_tokens: 6, frequency_penalty: 0.8, repetition_penalty: 1.3}}
  - {<<: *text, completion: null, tokens: [40], parameters: {max_tokens: 1}}
  - {<<: *text, parameters: {max_tokens: 10000000}, expect: {refused: true}}
  # The plain copy comes later, and finds this prompt in the prefix cache.
  - {<<: *text, completion: "{letters:136}", parameters: {max_tokens: 3}, forms: plain}
  # Cut to fit, this fills all that a server of the usual length takes.
  - <<: *text
    only: gpu
    completion: "{filler:4200}"
    reference: false
    parameters: {max_tokens: 2, truncate_prompt_tokens: -1}
