format: 1
description: Questions about one picture and about two, which must not be mixed up between requests.
any_model: false

servers:
  - &server
    vllm: "<0.31"
    model: HuggingFaceTB/SmolVLM-256M-Instruct
    arguments: &arguments {limit-mm-per-prompt: {image: 2}, skip-mm-profiling: true}
    memory: 4
    cache: 0.5
    common_forms: true
  # Later releases take a request's mm_processor_kwargs only from clients that they trust.
  - {<<: *server, vllm: ">=0.31", arguments: {<<: *arguments, trust-request-mm-kwargs: true}}

traffic:
  - &red
    messages:
      - role: user
        content:
          - {type: image_url, image_url: {url: "{image:red}"}}
          - &which {type: text, text: What colour is the circle?}
    parameters: {max_tokens: 8, mm_processor_kwargs: {do_image_splitting: false}}
    expect: {contains: red, lacks: blue}
  # The same words, so that only the picture tells the two apart in the caches.
  - <<: *red
    messages: [{role: user, content: [{type: image_url, image_url: {url: "{image:blue}"}}, *which]}]
    forms: plain-streamed
    expect: {contains: blue, lacks: red}
  - <<: *red
    together: true
    messages:
      - role: user
        content:
          - {type: image_url, image_url: {url: "{image:green}"}}
          - {type: image_url, image_url: {url: "{image:red}"}}
          - {type: text, text: What colours are the two circles?}
    expect: {mentions: [green, red], lacks: blue}
  # Here the picture is cut into tiles.
  - {<<: *red, only: [gpu, endpoint], parameters: {max_tokens: 8}}
