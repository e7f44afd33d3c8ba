self-hosted-runner:
  labels: [builder]
