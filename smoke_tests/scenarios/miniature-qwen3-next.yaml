format: 1
description: Qwen3-Next, whose linear attention has the weights of its heads interleaved.

servers:
  - {only: gpu, miniature: &80b {of: Qwen/Qwen3-Next-80B-A3B-Instruct}}
  - {only: gpu, miniature: {<<: *80b, quantisation: fp8-block}}
  - {only: cpu, miniature: {<<: *80b, narrow: true}}
