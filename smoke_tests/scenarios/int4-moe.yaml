format: 1
description: A mixture of experts with 4-bit GPTQ weights.
needs: gpu

servers:
  - {model: Qwen/Qwen3-30B-A3B-GPTQ-Int4, memory: 20, cache: 1.5, reference: false, common_forms: true}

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
