"""`sluicegate up` as a user starts it, with its log and its processes at hand."""

import asyncio
import contextlib
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass, field

import psutil

from sluicegate.bundle.store import open_bundle
from tests.support.command import COMMAND
from tests.support.live import Live, connected


def environment(**settings):
    """Lower-case names are Sluicegate's settings."""
    named = {k if k.isupper() else f"SLUICEGATE_{k.upper()}": v for k, v in settings.items()}
    return {**os.environ, **{name: str(value) for name, value in named.items()}}


@dataclass
class Running:
    process: asyncio.subprocess.Process
    log: list = field(default_factory=list)
    pids: dict = field(default_factory=dict)
    live: Live = None

    async def read_log(self):
        async for line in self.process.stderr:
            self.log.append(text := line.decode())
            if '"child"' in text:
                entry = json.loads(text)
                self.pids[entry["child"]] = entry["pid"]

    async def logged(self, pattern):
        async with asyncio.timeout(240):
            while not (found := re.search(pattern, "".join(self.log))):
                assert self.process.returncode is None, "".join(self.log)
                await asyncio.sleep(0.05)
        return found

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def megabytes(self):
        return sum(each.memory_info().rss for each in self.processes()) / 1e6

    async def serving_again(self):
        """Ready, and answering an exchange through every stage."""
        async with asyncio.timeout(240):
            while True:
                with contextlib.suppress(Exception):
                    (await self.live.http.get("/readyz")).raise_for_status()
                    (await self.live.post("Hi", max_tokens=1)).raise_for_status()
                    return
                await asyncio.sleep(0.2)


@contextlib.asynccontextmanager
async def started(*arguments, wrapper=(), program=COMMAND, **settings):
    process = await asyncio.create_subprocess_exec(
        *map(str, (*wrapper, program, *arguments)),
        env=environment(**settings),
        stderr=subprocess.PIPE,
        process_group=0,
        limit=2**24,
    )
    running = Running(process)
    reader = asyncio.create_task(running.read_log())
    try:
        yield running
    finally:
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await asyncio.wait_for(process.wait(), 60)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await reader


@contextlib.asynccontextmanager
async def up(bundle, state_dir, *flags, command="up", **settings):
    arguments = (command, "--port", 0, "--bundle", bundle, "--state-dir", state_dir, *flags)
    async with started(*arguments, **settings) as running:
        port = int((await running.logged(r"Serving on http://127.0.0.1:(\d+)"))[1])
        model = open_bundle(str(bundle)).manifest.generator.name
        async with connected(port, model, state_dir) as running.live:
            yield running
