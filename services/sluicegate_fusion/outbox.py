"""The outbox: a row at admission, and one decision for it, through crashes too.

The row holds the `error` decision that stands if the process dies first. Writes that arrive during
one commit share the next.
"""

import asyncio
import fcntl
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from sluicegate.errors import SluicegateError, StageError
from sluicegate.v1.decision_pb2 import Decision
from sluicegate_fusion import log

_log = logging.getLogger(__name__)

_Statement = tuple[str, Sequence[object]]
_RECOVER: list[_Statement] = [
    ("INSERT INTO decided (decision) SELECT decision FROM admitted ORDER BY rowid", ()),
    ("DELETE FROM admitted", ()),
]
_TRIM = "DELETE FROM decided WHERE number <= (SELECT max(number) FROM decided) - ?"
_RETRY_SECONDS = 1


class Outbox:
    def __init__(self, state_dir: Path, retained: int) -> None:
        self._retained = retained
        self._queue: list[tuple[list[_Statement], asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._retries: set[asyncio.Task[None]] = set()
        path = state_dir / log.FILE
        with ExitStack() as resources:
            try:
                state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                # A second server would take this one's open exchanges for crashed ones.
                lock = resources.enter_context((state_dir / "outbox.lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                connection = sqlite3.connect(path, check_same_thread=False)
                self._database = resources.enter_context(closing(connection))
                log.format_version(self._database, path)
                self._database.executescript(
                    f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {log.SCHEMA}"
                )
                self._commit(_RECOVER)
            except BlockingIOError as error:
                raise SluicegateError(
                    f"Another server is using {state_dir}. Give this one its own --state-dir."
                ) from error
            except (OSError, sqlite3.Error) as error:
                raise SluicegateError(f"Cannot open the outbox {path}: {error}.") from error
            self._resources = resources.pop_all()

    async def admit(self, fallback: Decision) -> None:
        row = (fallback.id, fallback.choice, fallback.SerializeToString())
        await self._write([("INSERT INTO admitted VALUES (?, ?, ?)", row)])

    async def withdraw(self, fallback: Decision) -> None:
        """For an exchange that a later stage turned away before any work."""
        await self._write([_close_row(fallback)])

    async def decide(self, decision: Decision) -> None:
        insert = ("INSERT INTO decided (decision) VALUES (?)", (decision.SerializeToString(),))
        await self._write([_close_row(decision), insert])

    def decide_later(self, decision: Decision) -> None:
        """Keeps trying after `decide` has failed, for as long as the process lives."""

        async def retry() -> None:
            while True:
                await asyncio.sleep(_RETRY_SECONDS)
                with suppress(StageError):
                    return await self.decide(decision)

        task = asyncio.create_task(retry())
        self._retries.add(task)
        task.add_done_callback(self._retries.discard)

    async def close(self) -> None:
        for task in self._retries:
            task.cancel()
        if self._writer:
            await self._writer
        self._resources.close()

    async def _write(self, statements: list[_Statement]) -> None:
        written = asyncio.get_running_loop().create_future()
        self._queue.append((statements, written))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        await asyncio.shield(written)

    async def _drain(self) -> None:
        while self._queue:
            group, self._queue = self._queue, []
            try:
                await asyncio.to_thread(self._commit, [s for each, _ in group for s in each])
            except sqlite3.Error as error:
                _log.error("The outbox cannot be written: %s", error)
                for _, written in group:
                    written.set_exception(StageError(f"The outbox cannot be written: {error}."))
            else:
                for _, written in group:
                    written.set_result(None)

    def _commit(self, statements: list[_Statement]) -> None:
        with self._database:
            for statement in (*statements, (_TRIM, (self._retained,))):
                self._database.execute(*statement)


def _close_row(decision: Decision) -> _Statement:
    return "DELETE FROM admitted WHERE id = ? AND choice = ?", (decision.id, decision.choice)
