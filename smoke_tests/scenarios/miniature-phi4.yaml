format: 1
description: Phi-4-mini, which stores its projections fused, and rotates three quarters of a head.

servers:
  - {only: gpu, miniature: &shape {of: microsoft/Phi-4-mini-instruct}}
  - {only: cpu, miniature: {<<: *shape, narrow: true, config: {hidden_size: 384, num_attention_heads: 3, num_key_value_heads: 1}}}
