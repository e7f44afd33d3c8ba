format: 1
description: Mixtral, which has few and wide experts.

servers:
  - {only: gpu, miniature: &shape {of: mistralai/Mixtral-8x7B-Instruct-v0.1}}
  - {only: cpu, miniature: {<<: *shape, narrow: true}}
