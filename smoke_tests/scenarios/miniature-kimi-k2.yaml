format: 1
description: Kimi K2.5 in INT4, without its pictures.

servers:
  - {only: gpu, miniature: {of: moonshotai/Kimi-K2.5, quantisation: compressed-int4}}
  - {only: cpu, miniature: {of: moonshotai/Kimi-K2.5, narrow: true, config: {text_config: {num_attention_heads: 16, num_key_value_heads: 16}}}}
