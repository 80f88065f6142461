"""Runs a command in namespaces of its own, where a kubelet can change nothing of the machine's.

Pods run as other users, so every id must be mapped, which takes root.

Usage: python -m tools.isolate COMMAND...
"""

import os
import subprocess
import sys
from pathlib import Path

SET_UP = """
echo >&$ENTERED; read _ <&$MAPPED
exec unshare --mount --net --uts --ipc --pid --fork --kill-child --mount-proc bash -ec '
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
for folder in /proc/sys/vm /proc/sys/kernel; do mount -o bind,ro $folder $folder; done
mount --make-rshared /
ip link set lo up
SLUICEGATE_TEST_ISOLATED=1 "$@"' - "$@"
"""

if __name__ == "__main__":
    (entered, has_entered), (is_mapped, mapped) = os.pipe(), os.pipe()
    child = subprocess.Popen(
        ["unshare", "--user", "bash", "-ec", SET_UP, "-", *sys.argv[1:]],
        env={**os.environ, "ENTERED": str(has_entered), "MAPPED": str(is_mapped)},
        pass_fds=(has_entered, is_mapped),
    )
    os.close(has_entered)
    os.read(entered, 1)
    for ids in ("uid_map", "gid_map"):
        Path(f"/proc/{child.pid}/{ids}").write_text("0 0 65536")
    os.write(mapped, b"\n")
    sys.exit(child.wait())
