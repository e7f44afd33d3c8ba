format: 1
description: Gemma 4 E4B, whose later layers read the earlier ones' cache, and have embeddings of their own.

servers:
  - {only: gpu, miniature: &e4b {of: google/gemma-4-E4B-it}}
  - {only: cpu, miniature: {<<: *e4b, narrow: true}}
