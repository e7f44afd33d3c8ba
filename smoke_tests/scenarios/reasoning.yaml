format: 1
description: Reasoning is told apart from the answer, streamed and not, and is left out on request.
any_model: false

# These are the servers of `crowded`, so that the two share one start.
servers:
  - &small
    only: cpu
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
  - {<<: *small, only: gpu, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, memory: 6, cache: 0.25, runners: v2}

# A small model does not reason, so a grammar dictates what the parser reads.
traffic:
  - &thought
    messages: [{role: system, content: Think.}, {role: user, content: What is 2 and 3?}]
    together: true
    parameters: &dictated
      max_tokens: 40
      structured_outputs: {choice: ["<think>Add them up.</think>It is 5."]}
    forms: [streamed, plain, plain-streamed]
    expect: {reasoning: 'Add them up\.', matches: 'It is 5\.', finish_reason: stop}
  - &hidden
    <<: *thought
    vllm: "<0.26"
    parameters: {<<: *dictated, include_reasoning: false}
    forms: []
    expect: &bare {reasoning: "", matches: 'It is 5\.'}
  # Tokens would give the reasoning away, so later releases withhold them.
  - {<<: *hidden, vllm: ">=0.26", forms: streamed, expect: {<<: *bare, withholds: tokens}}
