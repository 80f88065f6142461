"""Where a process's tensor work runs."""

import torch


def pick_device(name: str, threads: int | None) -> torch.device:
    """Also sets how many threads this process's CPU kernels use."""
    if threads:
        torch.set_num_threads(threads)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)
