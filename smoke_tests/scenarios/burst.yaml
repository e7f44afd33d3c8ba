format: 1
description: Fourteen requests at once as the first traffic, then other sizes, with no answer leaking.
first: true  # Once a full batch has run, padding a smaller one may do no harm.
any_server: true

traffic:
  - only: gpu
    completion: "{letters:1200}"
    concurrent: 14
    parameters: {min_tokens: 3, max_tokens: 15}
    expect: {noise: true}

  # Graphs are captured for 1, 2, 4 and each multiple of 8.
  - only: gpu
    completion: The ticket number is {marker}. {filler:8-400} As was said, the ticket number is
    concurrent: [14, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 1]
    parameters: {max_tokens: 8}
    expect: {contains: "{marker}"}
  - only: [cpu, endpoint]
    chat: 'Repeat this sentence exactly: "My ticket number is {marker}."'
    concurrent: [14, 3, 9, 1]
    expect: {contains: "{marker}"}
