format: 1
description: Laguna, whose layers with a sliding window have more heads than the others, each with a gate.

servers:
  - {only: gpu, miniature: {of: poolside/Laguna-XS.2, quantisation: compressed-int4}}
  - {only: cpu, miniature: {of: poolside/Laguna-XS.2, narrow: true}}
