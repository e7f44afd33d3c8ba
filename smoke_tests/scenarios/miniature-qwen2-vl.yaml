format: 1
description: Qwen2.5-VL, which looks at a picture through windows. It runs without graphs, as people do to save memory.

servers:
  - {only: gpu, miniature: &7b {of: Qwen/Qwen2.5-VL-7B-Instruct}, arguments: {enforce-eager: true}}
  - {only: gpu, miniature: {<<: *7b, quantisation: awq}}
  - only: cpu
    miniature:
      <<: *7b
      narrow: true
      config:
        text_config: {hidden_size: 896, num_attention_heads: 7, num_key_value_heads: 1}
        vision_config: {hidden_size: 160, num_heads: 2}
