"""Where a process's tensor work runs."""

import os

import torch

_KEPT_KERNELS = 64
"""oneDNN compiles a kernel for each size of batch, in under a millisecond. It would keep 1,024 of
them, at half a megabyte each, so memory would creep up as rare sizes come."""


def pick_device(name: str, threads: int | None) -> torch.device:
    """Also sets how many threads this process's CPU kernels use, and how many kernels it keeps."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(_KEPT_KERNELS))
    if threads:
        torch.set_num_threads(threads)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)
