"""Default sizes of caches and steps, by device."""

import torch


def cache_bytes(
    gigabytes: float | None, device: torch.device, *, on_cpu: float, share: float
) -> int:
    """The setting, or else `on_cpu` gigabytes, or on a GPU that `share` of its free memory."""
    if gigabytes is None and device.type == "cuda":
        return int(share * torch.cuda.mem_get_info(device)[0])
    return int((gigabytes or on_cpu) * 1e9)


def step_tokens(device: torch.device, *, on_cpu: int) -> int:
    """How many tokens one step may read. Every other stream waits for that long."""
    return on_cpu * (16 if device.type == "cuda" else 1)
