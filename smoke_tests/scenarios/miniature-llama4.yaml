format: 1
description: Llama 4, which attends in chunks, has layers without positions, and sends each token to one expert.

servers:
  - {only: gpu, miniature: &scout {of: meta-llama/Llama-4-Scout-17B-16E-Instruct}}
  - {only: gpu, miniature: {<<: *scout, quantisation: compressed-fp8}, margins: {token: 4, mean: 0.37}}  # so that a wrong expert scale shows
  - {only: cpu, miniature: {<<: *scout, narrow: true, config: {attention_chunk_size: 128}}}
