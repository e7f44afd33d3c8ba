format: 1
description: Prompts of up to 32,000 tokens, with a head shape that reaches vLLM's HIP attention kernel.
needs: gpu

# On Radeon that kernel takes only heads of size 128, with 3 to 16 query heads for each KV head.
servers:
  - &default
    vllm: ">=0.34"
    model: Qwen/Qwen2.5-1.5B-Instruct
    arguments: {max-model-len: 32768}
    memory: 6
    cache: 1.5
    common_forms: true
  # Later releases prefer Triton's kernel on some cards, so the server above may not reach HIP's.
  - <<: *default
    vllm: null
    arguments: {max-model-len: 32768, attention-backend: ROCM_ATTN}
    reaches: vllm/_custom_ops.py:paged_attention_rocm

traffic:
  - chat: Explain in two sentences why the sky is blue.
    parameters: {max_tokens: 64}
  - &ticket
    completion: Remember that the ticket number is {marker}. {filler:8-1200} Remember that the ticket number is
    concurrent: [1, 9]
    parameters: {max_tokens: 8}
    expect: {contains: "{marker}"}
  # The reference would take many minutes for each of these.
  - <<: *ticket
    completion: "{filler:8000} Remember that the ticket number is {marker}. {filler:8400} Remember that the ticket number is"
    concurrent: [1, 2]
    reference: false
    expect: {contains: "{marker}", prompt_tokens_above: 16384}
  - <<: *ticket
    completion: "{filler:30000} Remember that the ticket number is {marker}. {filler:2600} Remember that the ticket number is"
    concurrent: 1
    reference: false
    expect: {contains: "{marker}", prompt_tokens_above: 32000}
