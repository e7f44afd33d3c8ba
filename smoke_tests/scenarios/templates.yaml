format: 1
description: Tools, their calls and results, documents and template options all reach the prompt.
any_model: false

# These are the servers of `crowded`, so that the two share one start.
servers:
  - &small
    only: cpu
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    arguments:
      max-model-len: 512
      max-num-batched-tokens: 128
      max-num-seqs: 16
      block-size: 32
      num-gpu-blocks-override: 20
      enable-prompt-tokens-details: true
      trust-request-chat-template: true
      reasoning-parser: olmo3
      structured-outputs-config: {enable_in_reasoning: true}
  - {<<: *small, only: gpu, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, memory: 6, cache: 0.25, runners: v2}

traffic:
  - messages:
      - {role: user, content: What is the weather?, name: anna}
      - role: assistant
        content: null
        tool_calls:
          - {id: call_1, type: function, function: {name: weather, arguments: '{"city": "Zürich"}'}}
          - {id: call_2, type: function, function: {name: weather, arguments: '{"city": "Rome"}'}}
      - {role: tool, tool_call_id: call_1, content: snow}
      - {role: tool, tool_call_id: call_2, content: sun}
    parameters:
      max_tokens: 2
      reasoning_effort: low
      chat_template_kwargs: {mood: calm}
      documents: [{title: Atlas, text: Rome is in Italy.}]
      tools:
        - {type: function, function: {name: clock, description: Gives the time., parameters: {type: object}}}
        - {type: function, function: {name: weather, description: Gives the weather., parameters: {required: [city]}}}
      # The model's own template knows none of these.
      chat_template: >-
        {{ mood }} {{ reasoning_effort }}
        {% for document in documents %}{{ document.title }} {{ document.text }}{% endfor %}
        {% for tool in tools %}{{ tool.function.name }} {{ tool.function.description }} {{ tool.function.parameters }}{% endfor %}
        {% for message in messages %}{{ message.role }} {{ message.name }} {{ message.tool_call_id }} {{ message.content or '' }}
        {% for call in message.tool_calls or [] %}{{ call.id }} {{ call.function.name }} {{ call.function.arguments.city }}{% endfor %}
        {% endfor %}
    expect: {noise: true, exact_prompt: true}
