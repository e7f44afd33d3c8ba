format: 1
description: ERNIE-4.5, which picks its experts by a softmax with a bias.

servers:
  - {only: gpu, miniature: &21b {of: baidu/ERNIE-4.5-21B-A3B-PT}}
  - {only: cpu, miniature: {<<: *21b, narrow: true, config: {hidden_size: 256, num_attention_heads: 2, num_key_value_heads: 1}}}
