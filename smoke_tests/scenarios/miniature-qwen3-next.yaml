format: 1
description: Qwen3-Next, whose linear attention has the weights of its heads interleaved.

servers:
  - {only: gpu, miniature: &80b {of: Qwen/Qwen3-Next-80B-A3B-Instruct}}
  - only: gpu
    miniature:
      <<: *80b
      quantisation: fp8-block
      # Its attention comes first here, since FP8 would hide a fault of it in the last layer.
      config: {layer_types: [full_attention, linear_attention]}
      gains: {o_proj: 3, out_proj: 3}
    margins: {token: 4, mean: 0.28}
  - {only: cpu, miniature: {<<: *80b, narrow: true}}
