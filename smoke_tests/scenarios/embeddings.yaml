format: 1
description: Embeddings put a text near its paraphrase, alone and in a batch.
any_model: false

servers:
  - model: sentence-transformers/all-MiniLM-L6-v2
    arguments: {max-model-len: 256}
    memory: 2
    cache: 0.25

traffic:
  - embed:
      - How do I bake bread?
      - What is a good recipe for a loaf?
      - The stock market fell on Monday.
      - "{filler:200}"
    forms: plain
  - embed: [A dog runs in the park., A puppy is playing on the grass., Compilers translate source code.]
    concurrent: [1, 8]
    forms: again
