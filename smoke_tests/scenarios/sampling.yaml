format: 1
description: Each sampling field in both APIs, in batches where it must not reach its neighbours.
any_model: false

# The reference applies the same fields to its own logits, so it sees one that is ignored or wrong.
servers:
  - {only: cpu, model: HuggingFaceTB/SmolLM2-135M-Instruct}
  - {only: gpu, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, memory: 6, runners: [default, v1]}

traffic:
  # Draws. The answers differ in length, so that rows leave the batch at different steps.
  - &drawn
    completion: Once upon a time, there was a
    together: true
    parameters: {temperature: 1, seed: 0, n: 4, max_tokens: 8}
    forms: [streamed, plain]
    expect: {noise: true, varied: true, changed_by: seed}
  - &free {<<: *drawn, forms: [], expect: {noise: true}, parameters: {temperature: 2, top_k: 3, max_tokens: 12}}
  - {<<: *free, parameters: {temperature: 1.5, top_p: 0.2, max_tokens: 14}}
  - {<<: *free, parameters: {temperature: 2, min_p: 0.5, max_tokens: 10}}
  - {<<: *free, parameters: {temperature: 1.5, top_k: 1, max_tokens: 6}}
  - {<<: *free, parameters: {temperature: 1.5, top_k: 8, top_p: 0.5, n: 2, max_tokens: 16}}
  - {<<: *free, parameters: {temperature: 0.5, n: 5, max_tokens: 20}}
  - {<<: *free, parameters: {temperature: 1.4, n: 2, max_tokens: 20}}
  - {<<: *free, parameters: {temperature: null, n: 2, max_tokens: 18}, expect: {noise: true, varied: true}}
  - {<<: *free, parameters: {temperature: 1, max_tokens: 9}, concurrent: 3, expect: {noise: true, varied: true}}
  - {<<: *free, parameters: {max_tokens: 20}}
  # The ends of each range.
  - {<<: *free, parameters: {temperature: 0.01, max_tokens: 10}}
  - {<<: *free, parameters: {temperature: 2, top_p: 0.0001, max_tokens: 6}}
  - {<<: *free, parameters: {temperature: 2, top_k: 200, max_tokens: 20}}
  - {<<: *free, parameters: {temperature: 2, min_p: 0.05, top_k: 0, max_tokens: 20}}
  - {<<: *free, parameters: {temperature: 1, seed: 1099511627777, max_tokens: 6}, forms: again}
  - {<<: *free, parameters: {temperature: 1, seed: -2, max_tokens: 6}, forms: again}

  - &story
    messages: [{role: system, content: You write.}, {role: user, content: Begin a story.}]
    parameters: {temperature: 1, seed: 7, n: 4, max_tokens: 8}
    forms: [again, plain-streamed]
    expect: {noise: true, varied: true, changed_by: seed}
  - &chat {<<: *story, together: true, forms: [], expect: {noise: true}, parameters: {max_tokens: 20}}
  - {<<: *chat, parameters: {temperature: 2, top_k: 3, max_tokens: 12}}
  - {<<: *chat, parameters: {temperature: 1.5, top_p: 0.2, max_tokens: 14}}
  - {<<: *chat, parameters: {temperature: 2, min_p: 0.5, max_tokens: 10}}
  - {<<: *chat, parameters: {temperature: 0.5, n: 5, max_tokens: 20}}
  - {<<: *chat, parameters: {temperature: 1.4, n: 2, max_tokens: 20}}

  # It takes many draws to show that a filter keeps too few tokens.
  - &often {completion: The, parameters: {temperature: 2, top_k: 4, n: 56, max_tokens: 1}, expect: {noise: true}}
  - {<<: *often, together: true, parameters: {temperature: 1.5, top_p: 0.05, n: 40, max_tokens: 1}}
  - {<<: *often, together: true, parameters: {temperature: 2, min_p: 0.3, n: 40, max_tokens: 1}}

  # Penalties and masks. A bias leaves three tokens to choose from, so each penalty decides often.
  - &steered
    completion: red, green, red, blue, red, green, red,
    parameters: {frequency_penalty: 1.5, logit_bias: &three {"1000": 40, "1001": 40, "1002": 40}}
    forms: plain
    expect: {noise: true, changed_by: frequency_penalty}
  - &text {<<: *steered, together: true, forms: [], expect: {noise: true}, parameters: {max_tokens: 10}}
  - {<<: *text, parameters: &presence {presence_penalty: 2, max_tokens: 20}}
  - {<<: *text, parameters: &frequency {frequency_penalty: 0.7, max_tokens: 22}}
  - {<<: *text, parameters: &negative {presence_penalty: -2, frequency_penalty: -1, max_tokens: 12}}
  - {<<: *text, parameters: &repetition {repetition_penalty: 1.8, max_tokens: 16}}
  - {<<: *text, parameters: {repetition_penalty: 0.6, max_tokens: 8}, completion: The sea is}
  - {<<: *text, parameters: &allowed {allowed_token_ids: [1000, 1001, 1002, 1003], max_tokens: 4}}
  - {<<: *text, parameters: {logit_bias: {"28": -100, "1000": 9}, max_tokens: 8}}  # 28 is a comma.
  - {<<: *text, vllm: ">=0.30", parameters: {bad_words: [green], max_tokens: 6}, expect: {noise: true, lacks: " green"}}
  - &echo
    messages: [{role: system, content: You repeat.}, {role: user, content: Say red red red red red red.}]
    together: true
    parameters: {max_tokens: 12}
    expect: {noise: true}
  - {<<: *echo, parameters: *presence}
  - {<<: *echo, parameters: *frequency}
  - {<<: *echo, parameters: *negative}
  - {<<: *echo, parameters: *repetition, forms: plain-streamed}
  - {<<: *echo, parameters: *allowed}
  - {<<: *echo, parameters: {presence_penalty: 2, logit_bias: *three, max_tokens: 8}, forms: plain}
  - {<<: *echo, parameters: {bad_words: [red, Red], max_tokens: 8}, expect: {noise: true, lacks: " red"}}
  - {<<: *echo, parameters: {bad_words: [red red], max_tokens: 14}, expect: {noise: true, lacks: " red red"}}

  # Without a greedy row, a sampler takes another path. A seed must not depend on the batch.
  - {<<: *free, together: false, parameters: {temperature: 1.5, top_k: 2, seed: 3, max_tokens: 6}, forms: plain}
  - {<<: *free, parameters: {temperature: 1, max_tokens: 3}}
  - {<<: *free, together: false, parameters: {temperature: 1.5, top_p: 0.2, max_tokens: 6}}

  # A request must keep its fields when it moves. Twelve choices take the first rows and end
  # early, so each request that came after them moves down with a third of its answer to go.
  - &early
    <<: *free
    together: false
    stream: true
    stretch: [4, 16]
    parameters: {temperature: 1, n: 12, ignore_eos: true, max_tokens: 18}
  - &late
    completion: The sea is
    after_tokens: 12
    stream: true
    parameters: &long {ignore_eos: true, max_tokens: 28}
    expect: {noise: true}
  - {<<: *late, parameters: {<<: *long, temperature: 2, top_k: 3}}
  - {<<: *late, parameters: {<<: *long, temperature: 2, top_p: 0.01}}
  - {<<: *late, parameters: {<<: *long, temperature: 2, min_p: 0.5}}
  - {<<: *late, parameters: {<<: *long, frequency_penalty: 1.5, logit_bias: *three}}
  - {<<: *late, parameters: {<<: *long, presence_penalty: 2}, completion: "He went to the shop, and then he"}
  - {<<: *late, parameters: {<<: *long, repetition_penalty: 1.8}}
  - {<<: *late, parameters: {<<: *long, allowed_token_ids: [1000, 1001], logit_bias: {"1002": 40}}}
  - {<<: *late, parameters: {logit_bias: {"2": 100}, min_tokens: 26, max_tokens: 28}}  # 2 ends an answer.
  - chat: Name a colour.
    after_tokens: 12
    stream: true
    parameters: {<<: *long, bad_words: [red], logit_bias: {"2382": 40}}  # 2382 is " red".
    expect: {noise: true, lacks: " red red"}

  # These take the rows that the steered requests have left.
  - &ticket
    completion: Remember that the ticket number is {marker}. {filler:8} Remember that the ticket number is
    concurrent: 12
    parameters: {max_tokens: 7}
    expect: {contains: "{marker}"}

  # Requests with allowed tokens move down into rows that come free. A mask that stays behind in
  # their old rows takes effect as soon as any request in the batch has allowed tokens again.
  - {<<: *early, parameters: {temperature: 1, n: 4, ignore_eos: true, max_tokens: 8}}
  - &masked {<<: *late, after_tokens: 4, concurrent: 4, parameters: {<<: *long, allowed_token_ids: [1000], max_tokens: 12}}
  - {<<: *masked, after_tokens: 0, concurrent: 1, overlap: 8, stretch: [4, 16]}
  - <<: *ticket
    after_tokens: 1
    concurrent: 7
    stream: true
    parameters: {max_tokens: 7, ignore_eos: true}
    expect: {contains: "{marker}", noise: true}

  # A request must keep its count of tokens when the first one with a penalty joins it.
  - completion: The sea is
    stream: true
    stretch: [4, 16]
    parameters: {logit_bias: {"2": 100}, min_tokens: 16, max_tokens: 18}
    expect: {noise: true}
  - {<<: *late, after_tokens: 4, parameters: {ignore_eos: true, max_tokens: 3, presence_penalty: 1}}
