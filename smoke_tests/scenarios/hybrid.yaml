format: 1
description: A model that mixes linear attention, whose state is no KV cache, with full attention.
needs: gpu

servers:
  - model: Qwen/Qwen3.5-2B
    arguments: {language-model-only: true, max-num-seqs: 64}  # Each needs a block for its state.
    memory: 7
    cache: 1.25
    common_forms: true
    reference: false  # The margins have not been measured for this kind of model.

traffic:
  - chat: What is the capital of France?
    times: 2
    parameters: {max_tokens: 12}
    expect: {contains: Paris, related: [Seine, city]}
  - completion: Remember that the ticket number is {marker}. {filler:8-600} Remember that the ticket number is
    concurrent: [1, 14]
    parameters: {max_tokens: 8}
    expect: {contains: "{marker}"}
  - chat: Explain step by step how to multiply 12 by 12.
    parameters: {max_tokens: 400}
    expect: {contains: "144"}
