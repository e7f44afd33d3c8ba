format: 1
description: A LoRA adapter changes its own requests' answers as the reference does, and no others.
any_model: false

servers:
  - only: cpu
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    adapter: tuned
    common_forms: true
    arguments: {max-num-batched-tokens: 256}  # The server warms up with that many.
  - {only: gpu, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, adapter: tuned, memory: 6, cache: 1.25, common_forms: true}

traffic:
  - &base
    chat: Explain in two sentences why the sky is blue.
    parameters: {max_tokens: 16}
  - {<<: *base, model: tuned}
  # In one batch, and behind one prefix, which the two must not share in the cache.
  - &prefixed
    completion: "{shared:150} Then the teacher said that"
    parameters: {max_tokens: 12}
    expect: {noise: true}
  - {<<: *prefixed, model: tuned, concurrent: 2}
  - {<<: *prefixed, together: true}
  - {<<: *base, together: true}
