"""Runs a command for tenants that never overlap, whom the short steps of sharing would slow.

python -m benchmarks.in_turn SCRIPT ARGUMENTS
"""

import runpy
import sys
from unittest.mock import patch

from sluicegate.models.fairness import Turns


def keep_long_steps() -> None:
    patch.object(Turns, "arrive", lambda *_: None).start()


if __name__ == "__main__":
    keep_long_steps()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
