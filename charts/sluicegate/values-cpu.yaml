# No GPU and no Triton. It suits the starter bundle's small model.
generation:
  gpus: 0
  triton: false
  resources:
    requests: {cpu: 2, memory: 3Gi}
probe:
  gpus: 0
  triton: false
  resources:
    requests: {cpu: 500m, memory: 512Mi}
review:
  gpus: 0
  triton: false
  resources:
    requests: {cpu: 1, memory: 4Gi}
fusion:
  gpus: 0
  triton: false
  resources:
    requests: {cpu: 500m, memory: 1Gi}
