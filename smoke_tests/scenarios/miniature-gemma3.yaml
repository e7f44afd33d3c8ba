format: 1
description: Gemma 3, which has sliding windows, and whose picture tokens all see each other.
needs: gpu

servers:
  - miniature: {of: google/gemma-3-4b-it}
