"""Timing the installed command."""

import subprocess
import sys

from tests.support.command import COMMAND

# A child's peak memory begins at its parent's, so a small process in between starts the command.
_MEASURING = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of resident memory."""
    command = [sys.executable, "-Sc", _MEASURING, COMMAND, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    seconds, memory = map(float, done.stderr.split()[-2:])
    return seconds, memory
