rules:
  # It asks for `uses: $/path`, which actionlint 1.7 refuses.
  self-repository:
    disable: true
