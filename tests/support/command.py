"""Running the installed command."""

import asyncio
import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.live import connected

COMMAND = Path(sys.executable).with_name("sluicegate")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sluicegate(*arguments, status=0, command=COMMAND, env=None):
    done = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True, env=env)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@contextlib.asynccontextmanager
async def served(state_dir, *flags, command=COMMAND):
    arguments = ("serve", "--port", "0", "--state-dir", state_dir, *flags)
    process = await asyncio.create_subprocess_exec(command, *arguments, stderr=subprocess.PIPE)
    try:
        log = b""
        while not (address := re.search(rb"127.0.0.1:(\d+)", log)):
            log += (line := await process.stderr.readline())
            assert line, log.decode()
        async with connected(int(address[1]), MODEL, state_dir) as live:
            assert (await live.http.get("/readyz")).status_code == 200
            yield process, live
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
