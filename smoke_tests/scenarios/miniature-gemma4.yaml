format: 1
description: Gemma 4, whose sliding and full layers have heads of different sizes, with experts beside a dense layer.

servers:
  - miniature: {of: google/gemma-4-26B-A4B-it}
