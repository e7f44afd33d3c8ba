format: 1
description: Ministral 3, which scales its queries up beyond the length that it was trained on.

servers:
  - {only: gpu, miniature: &8b {of: mistralai/Ministral-3-8B-Instruct-2512}}
  - {only: cpu, miniature: {<<: *8b, narrow: true}}
