format: 1
description: Questions behind one long prefix, first as a cache miss and then as hits.

traffic:
  - completion: >-
      The door code is 4071. {shared:400} The ticket number is {marker}. {filler:8}
      As was said, the ticket number is
    concurrent: [1, 2]
    parameters: {max_tokens: 7}
    expect: {contains: "{marker}"}
  # This answer lies in the cached part.
  - completion: The door code is 4071. {shared:400} As was said, the door code is
    parameters: {max_tokens: 6}
    expect: {contains: "4071"}

counters:
  vllm:prefix_cache_hits_total: 512
