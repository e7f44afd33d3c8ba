format: 1
description: A mixture of experts that is split by layers, by requests, or with its experts apart.

servers:
  - &server
    parallel: 2
    split: pipeline
    miniature: {of: Qwen/Qwen3-30B-A3B, narrow: true}
  - &data {<<: *server, only: gpu, split: data}
  - {<<: *data, arguments: {enable-expert-parallel: true}}
  - <<: *data
    only: cpu
    miniature: {of: Qwen/Qwen3-8B, narrow: true}  # CPU ranks cannot exchange tokens for experts.
    environment: {VLLM_CPU_SIM_MULTI_NUMA: 0}  # If it is set at all, they may share a NUMA node.
  - {<<: *server, only: cpu, split: tensor, arguments: {enable-expert-parallel: true}}
