format: 1
description: Streamed answers arrive whole, and say what unstreamed ones say.
any_server: true

traffic:
  - &capital
    chat: What is the capital of France?
    expect: {contains: Paris, related: [Seine, city]}
  - {<<: *capital, stream: true, concurrent: [1, 3]}
  # A character of several bytes can be split between tokens, and so between chunks.
  - chat: "Repeat these words: café, naïve, 東京, Ελλάδα"
    stream: true
