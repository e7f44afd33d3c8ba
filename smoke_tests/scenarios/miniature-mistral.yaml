format: 1
description: Mistral Small, whose pictures become rows of tokens with a mark after each.

servers:
  - {only: gpu, miniature: &shape {of: mistralai/Mistral-Small-3.2-24B-Instruct-2506}}
  - {only: cpu, miniature: {<<: *shape, narrow: true, config: {vision_config: {num_attention_heads: 4}}}}
