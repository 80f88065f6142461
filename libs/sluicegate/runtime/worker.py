"""The thread that does a process's tensor work, off the event loop.

Engines take one bounded step each in turn. On threads of their own they would fight for the same
cores, which is far slower, and a review could then stall decoding without limit. A classifier's
shortest step can outlast a decode step, so it also pauses between its layers.
"""

import asyncio
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from sluicegate.errors import StageError

_log = logging.getLogger(__name__)

_BACKLOG = 64
"""A job whose reader is this many steps behind is taken off the engine until it catches up."""
_BACKGROUND_SHARE = 0.5
"""After a decode step, background work gets this much of that step's time."""
_CROWD = 4
"""With more background jobs than this, reviews are falling behind, and get a larger share."""
_CROWDED_SHARE = 2

Job = TypeVar("Job", bound=Hashable)
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Stepper(Protocol[Job, Result_co]):
    """A batching engine. Only the worker's thread calls it."""

    @property
    def busy(self) -> bool: ...

    def add(self, job: Job) -> None:
        """Also resumes a job that was removed."""

    def remove(self, job: Job) -> None: ...

    def step(self) -> Sequence[tuple[Job, Result_co]]: ...


_Command = tuple[Stepper[Any, Any] | None, Callable[[], object] | None]
"""The engine that it touches, if any, and its work. One with no work ends the thread."""


class _Mailbox(Generic[Result]):
    def __init__(self) -> None:
        self.results: list[Result] = []
        self.failed = False
        self.filled = asyncio.Event()


class Worker:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._commands: queue.SimpleQueue[_Command] = queue.SimpleQueue()
        self._deferred: deque[_Command] = deque()
        self._background: WeakSet[Stepper[Any, Any]] = WeakSet()
        self._decode_due = 0.0
        self._jobs: dict[Stepper[Any, Any], dict[Any, _Mailbox[Any]]] = {}
        self._step_began: float | None = None
        self._thread = threading.Thread(target=self._work, name="sluicegate-worker", daemon=True)
        self._thread.start()

    def stalled(self, seconds: float) -> bool:
        began = self._step_began
        return not self._thread.is_alive() or bool(began and time.monotonic() - began > seconds)

    async def call(self, work: Callable[[], Result]) -> Result:
        """Loading belongs here too: OpenMP slows down once two threads each have a team."""
        future: Future[Result] = Future()

        def command() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

        self._commands.put((None, command))
        return await asyncio.wrap_future(future)

    async def call_aside(self, work: Callable[[], Result]) -> Result:
        """For loading beside live work, which must not wait for it. Its thread ends with it."""
        aside = ThreadPoolExecutor(1)
        try:
            return await asyncio.wrap_future(aside.submit(work))
        finally:
            aside.shutdown(wait=False)

    async def run(self, engine: Stepper[Job, Result], job: Job) -> AsyncGenerator[list[Result]]:
        """Yields all results since the last yield. Closing the generator cancels the job."""
        mailbox: _Mailbox[Result] = _Mailbox()
        self._commands.put((engine, lambda: self._add(engine, job, mailbox)))
        try:
            while True:
                await mailbox.filled.wait()
                mailbox.filled.clear()
                results, mailbox.results = mailbox.results, []
                if len(results) >= _BACKLOG and not mailbox.failed:
                    self._commands.put((engine, lambda: self._add(engine, job, mailbox)))
                if results:
                    yield results
                if mailbox.failed and not mailbox.results:
                    raise StageError("The model failed during a forward pass.")
        finally:
            self._commands.put((engine, lambda: self._remove(engine, job)))

    async def close(self) -> None:
        self._commands.put((None, None))
        await asyncio.to_thread(self._thread.join)

    def in_background(self, engine: Stepper[Any, Any]) -> Callable[..., None]:
        """Returns what the engine calls wherever its step can pause for the others."""
        self._background.add(engine)
        return self._pause

    def _pause(self, *_: object) -> None:
        while not self._commands.empty():
            engine, work = command = self._commands.get()
            if engine is None or work is None or engine in self._background:
                self._deferred.append(command)
            else:
                work()
        if time.monotonic() >= self._decode_due:
            for engine in [e for e in self._jobs if e.busy and e not in self._background]:
                self._step(engine)

    def _work(self) -> None:
        while True:
            busy = [engine for engine in self._jobs if engine.busy]
            if not busy or self._deferred or not self._commands.empty():
                _, work = self._deferred.popleft() if self._deferred else self._commands.get()
                if work is None:
                    return
                work()
                continue
            # A pause may have finished an engine's last job.
            for engine in (engine for engine in busy if engine.busy):
                self._step(engine)

    def _add(self, engine: Stepper[Job, Result], job: Job, mailbox: _Mailbox[Result]) -> None:
        self._jobs.setdefault(engine, {})[job] = mailbox
        engine.add(job)

    def _remove(self, engine: Stepper[Job, Result], job: Job) -> None:
        if (jobs := self._jobs.get(engine, {})).pop(job, None):
            engine.remove(job)
            if not jobs:
                del self._jobs[engine]  # Or the model of an unloaded bundle would never be freed.

    def _step(self, engine: Stepper[Job, Result]) -> None:
        jobs = self._jobs[engine]
        paused, began = self._step_began, time.monotonic()
        self._step_began = began
        try:
            if mail := [(job, jobs[job], result) for job, result in engine.step()]:
                self._loop.call_soon_threadsafe(self._deliver, engine, mail)
        except Exception:
            _log.exception("A step of %s failed, and its jobs with it.", type(engine).__name__)
            self._loop.call_soon_threadsafe(_fail, list(jobs.values()))
            for job in list(jobs):
                self._remove(engine, job)
        now = time.monotonic()
        self._step_began = now if paused else None
        if engine not in self._background:
            waiting = sum(
                len(jobs) for each, jobs in self._jobs.items() if each in self._background
            )
            share = _CROWDED_SHARE if waiting > _CROWD else _BACKGROUND_SHARE
            self._decode_due = now + share * (now - began)

    def _deliver(
        self, engine: Stepper[Job, Result], mail: list[tuple[Job, _Mailbox[Result], Result]]
    ) -> None:
        for job, mailbox, result in mail:
            mailbox.results.append(result)
            mailbox.filled.set()
            if len(mailbox.results) == _BACKLOG:
                self._commands.put((engine, partial(self._remove, engine, job)))


def _fail(mailboxes: list[_Mailbox[Any]]) -> None:
    for mailbox in mailboxes:
        mailbox.failed = True
        mailbox.filled.set()
