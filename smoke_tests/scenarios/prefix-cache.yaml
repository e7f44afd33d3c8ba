format: 1
description: Questions behind one long prefix, first as a cache miss and then as hits.

traffic:
  - chat: "{shared:400} My ticket number is {marker}. What is my ticket number?"
    concurrent: [1, 1, 2]
    parameters: {max_tokens: 16}
    expect: {contains: "{marker}"}
  - chat: "{shared:400} Now a different subject. What is the capital of France?"
    parameters: {max_tokens: 16}
    expect: {contains: Paris}

counters:
  vllm:prefix_cache_hits_total: 512
