"""One process of `sluicegate up`: started, restarted when it dies, and never left behind."""

import asyncio
import ctypes
import logging
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_prctl = getattr(ctypes.CDLL(None), "prctl", None)
_STEADY_SECONDS = 5
_LONGEST_BACKOFF = 10
_LOOK_SECONDS = 2


def _bind_to_parent() -> None:
    """Ctrl-C reaches the whole process group, and only the parent knows the order to stop in."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name = name
        self._command = command
        self._environment = {**os.environ, **environment}
        self._process: asyncio.subprocess.Process | None = None
        self._output: int | None = None
        self._stopping = False
        self.died = asyncio.Event()

    async def keep_running(self) -> None:
        backoff = 0.0
        while not self._stopping:
            began = time.monotonic()
            self._process = await self._start()
            _log.info(
                "Started %s.", self.name, extra={"child": self.name, "pid": self._process.pid}
            )
            status = await self._wait(self._process)
            if self._stopping:
                return
            _log.warning("%s exited with status %d.", self.name, status)
            self.died.set()
            steady = time.monotonic() - began > _STEADY_SECONDS
            backoff = 0.1 if steady else min(2 * backoff + 0.1, _LONGEST_BACKOFF)
            await asyncio.sleep(backoff)

    async def stop(self, patience: float) -> None:
        self._stopping = True
        if (process := self._process) is None:
            return
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            process.send_signal(signal.SIGCONT)
            await asyncio.wait_for(process.wait(), patience)
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()

    async def _start(self) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *self._command,
            env=self._environment,
            stdin=asyncio.subprocess.DEVNULL,
            preexec_fn=_bind_to_parent,
            stdout=self._output,
            stderr=self._output and asyncio.subprocess.STDOUT,
            limit=2**20,
        )

    async def _wait(self, process: asyncio.subprocess.Process) -> int:
        return await process.wait()


class TritonChild(Child):
    """Triton has a process and a region of shared memory for each model, and a plain log."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], shm: str, models: int
    ) -> None:
        super().__init__("triton", command, environment)
        self._shm = shm
        self._models = models
        self._output = asyncio.subprocess.PIPE

    async def _wait(self, process: asyncio.subprocess.Process) -> int:
        relay, models = asyncio.create_task(self._relay(process)), set[psutil.Process]()
        try:
            # It would leave the streams of a model that has died open for ever.
            with suppress(psutil.NoSuchProcess):
                server, before = psutil.Process(process.pid), set[psutil.Process]()
                while process.returncode is None and (self._stopping or all(map(_lives, models))):
                    if len(models) < self._models:
                        # It also starts brief processes of its own, which no two looks both see.
                        now = set(filter(_lives, server.children()))
                        models, before = models | (now & before), now
                    await asyncio.sleep(_LOOK_SECONDS if len(models) < self._models else 0.25)
        finally:
            for kill in (process.kill, *(model.kill for model in models)):
                with suppress(ProcessLookupError, psutil.NoSuchProcess):
                    kill()
            self._free_memory()
        await relay
        return await process.wait()

    def _free_memory(self) -> None:
        for region in Path("/dev/shm").glob(f"{self._shm}*"):
            region.unlink(missing_ok=True)

    async def _relay(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout is not None
        async for line in process.stdout:
            text = line.decode(errors="replace").rstrip()
            if text.startswith('{"'):
                print(text, file=sys.stderr)
            elif text:
                _log.log(logging.ERROR if text[0] in "EF" else logging.INFO, "Triton: %s", text)


def _lives(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
