format: 1
description: GLM-4.6V, which like GLM-OCR rotates neighbouring pairs by a picture's three positions.

servers:
  - {only: gpu, miniature: &flash {of: zai-org/GLM-4.6V-Flash}}
  - only: cpu
    miniature:
      <<: *flash
      narrow: true
      config:
        text_config: {hidden_size: 512, num_attention_heads: 4}
        vision_config: {hidden_size: 256, num_heads: 2}
