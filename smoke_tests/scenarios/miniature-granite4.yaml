format: 1
description: Granite 4, which mixes Mamba-2 with attention that has no positions.

servers:
  - {only: gpu, miniature: &shape {of: ibm-granite/granite-4.0-h-tiny}}
  - only: cpu
    vllm: ">=0.30"  # Before, its convolution needs Triton.
    miniature: {<<: *shape, narrow: true, config: {hidden_size: 384, num_attention_heads: 3, num_key_value_heads: 1, mamba_n_heads: 12}}
