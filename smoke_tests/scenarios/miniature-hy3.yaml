format: 1
description: Tencent's Hy3, which scales its routed experts and adds the shared one in float32.

servers:
  - {only: gpu, miniature: &shape {of: tencent/Hy3}}
  - {only: cpu, miniature: {<<: *shape, narrow: true, config: {expert_hidden_dim: 384}}}
