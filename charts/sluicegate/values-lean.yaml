# GPUs for generation and review only. The probe and fusion need little arithmetic.
probe:
  gpus: 0
  triton: false
fusion:
  gpus: 0
  triton: false
