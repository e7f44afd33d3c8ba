format: 1
description: GLM-4.7-Flash, which has latent attention with 20 heads, and a shared expert.

servers:
  - {only: gpu, miniature: {of: zai-org/GLM-4.7-Flash}}
  - {only: gpu, parallel: 2, miniature: {of: zai-org/GLM-4.7-Flash}}  # A rank then has only ten heads.
  - {only: cpu, vllm: ">=0.30", miniature: {of: zai-org/GLM-4.7-Flash}}  # Earlier CPU back ends refuse it.
