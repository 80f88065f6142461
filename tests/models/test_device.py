import os
import subprocess
import sys

_EVERY_BATCH_SIZE = """
import torch
from sluicegate.models.device import pick_device
from tests.support.heap import heap_bytes

pick_device("cpu", 1)
weight = torch.ops.mkldnn._reorder_linear_weight(torch.ones(64, 64), 16)
for sizes in (range(2, 130), range(130, 258)):
    before = heap_bytes()
    for rows in sizes:
        torch.ops.mkldnn._linear_pointwise(torch.ones(rows, 64), weight, None, "none", [], "")
    print(heap_bytes() - before)
"""


def test_new_batch_sizes_stop_taking_memory():
    """In a new process, since oneDNN sizes its caches once."""
    plain = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    printed = subprocess.check_output([sys.executable, "-c", _EVERY_BATCH_SIZE], env=plain)
    first, second = map(int, printed.split())
    assert second < first / 4
