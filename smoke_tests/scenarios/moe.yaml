format: 1
description: A small mixture of experts, compared with the reference.

servers:
  - only: cpu
    model: &granite ibm-granite/granite-3.1-1b-a400m-instruct
    common_forms: true
    arguments: {max-num-batched-tokens: 256}  # The server warms up with that many.
  # In half precision, rounding now and then sends a token to another expert.
  - {only: gpu, model: *granite, memory: 5, cache: 1, common_forms: true, margins: {token: 1.5, mean: 0.15}}

traffic:
  - chat: What is the capital of France?
    parameters: {max_tokens: 12}
    expect: {contains: Paris, related: [Seine, city]}
  - completion: Remember that the ticket number is {marker}. {filler:8-40} Remember that the ticket number is
    concurrent: 3
    parameters: {max_tokens: 8}
    expect: {contains: "{marker}"}
  - {chat: Explain in two sentences why the sky is blue., together: true}
  - only: [gpu, endpoint]
    completion: Remember that the ticket number is {marker}. {filler:8-600} Remember that the ticket number is
    concurrent: [1, 14, 33]
    parameters: {max_tokens: 8}
    expect: {contains: "{marker}"}
