format: 1
description: Qwen3-Next, whose linear attention has the weights of its heads interleaved.

servers:
  - {only: gpu, miniature: &80b {of: Qwen/Qwen3-Next-80B-A3B-Instruct}}
  - only: gpu
    miniature: {<<: *80b, quantisation: fp8-block}
    margins: {token: 4, mean: 0.28}  # The usual ones would let a fault of its one attention layer pass.
  - {only: cpu, miniature: {<<: *80b, narrow: true}}
