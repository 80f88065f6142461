"""Each service's tensor work as a model on NVIDIA Triton."""
