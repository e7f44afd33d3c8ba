format: 1
description: GLM-4.5, which has experts, twelve query heads for each key, and a head for drafts.

servers:
  - only: gpu
    miniature: {of: zai-org/GLM-4.5-Air, config: {num_nextn_predict_layers: 1}}
    arguments: {speculative-config: {method: mtp, num_speculative_tokens: 1}}
  - {only: gpu, miniature: {of: zai-org/GLM-4.5-Air, quantisation: compressed-fp8}}
  - {only: cpu, miniature: {of: zai-org/GLM-4.5-Air, narrow: true}}
