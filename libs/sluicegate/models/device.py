"""Where a process's tensor work runs, and how the process is set up for it."""

import ctypes
import os
import platform

import torch

_KEPT_KERNELS = 64
"""oneDNN compiles a kernel for each size of batch, in under a millisecond. It would keep 1,024 of
them, at half a megabyte each, so memory would creep up as rare sizes come."""

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3
_THREAD_HEAP_BYTES = 64 * 2**20


def pick_device(name: str, threads: int | None) -> torch.device:
    """Call it before any tensor work."""
    if threads:
        torch.set_num_threads(threads)
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(_KEPT_KERNELS))
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu" and platform.libc_ver()[0] == "glibc":
        _reuse_freed_memory()
    return torch.device(name)


def _reuse_freed_memory() -> None:
    """glibc would return a step's tensors to the kernel, and the next step would fault them in."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TOP_PAD, _THREAD_HEAP_BYTES)
    mallopt(_M_MMAP_THRESHOLD, _THREAD_HEAP_BYTES // 2)
