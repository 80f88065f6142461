"""The outbox: a row at admission, and one decision for it, through crashes too.

The row holds the `error` decision that stands if the process dies first. Writes that arrive during
one commit share the next.
"""

import asyncio
import fcntl
import logging
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from sluicegate.errors import OverloadedError, SluicegateError, StageError
from sluicegate.v1.decision_pb2 import Decision
from sluicegate_fusion import log

_log = logging.getLogger(__name__)

_Statement = tuple[str, Sequence[object]]
_RECOVER: list[_Statement] = [
    ("INSERT INTO decided (decision) SELECT decision FROM admitted ORDER BY rowid", ()),
    ("DELETE FROM admitted", ()),
]
_TRIM = "DELETE FROM {0} WHERE number <= (SELECT max(number) FROM {0}) - ?"
_SIZE = "SELECT (SELECT max(number) FROM decided) - (SELECT min(number) FROM decided) + 1"
_RETRY_SECONDS = 1


class Outbox:
    def __init__(self, state_dir: Path, retained: int, *, queue: bool = False) -> None:
        """At `retained` decisions a log drops its oldest, and a `queue` refuses new work."""
        self._retained = retained
        self._trimmed = ["judged"] if queue else ["judged", "decided"]
        self._full = False
        self._lock = threading.Lock()
        self.changed = asyncio.Event()
        self._queue: list[tuple[list[_Statement], asyncio.Future[int]]] = []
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
                self._commit([_RECOVER])
            except BlockingIOError as error:
                raise SluicegateError(
                    f"Another server is using {state_dir}. Give this one its own --state-dir."
                ) from error
            except (OSError, sqlite3.Error) as error:
                raise SluicegateError(f"Cannot open the outbox {path}: {error}.") from error
            self._resources = resources.pop_all()

    async def admit(self, fallback: Decision) -> None:
        self._require_room()
        row = (fallback.id, fallback.choice, fallback.SerializeToString())
        await self._write([("INSERT INTO admitted VALUES (?, ?, ?)", row)])

    async def withdraw(self, fallback: Decision) -> None:
        """For an exchange that a later stage turned away before any work."""
        await self._write([_close_row(fallback)])

    async def decide(self, decision: Decision) -> None:
        insert = ("INSERT INTO decided (decision) VALUES (?)", (decision.SerializeToString(),))
        await self._write([_close_row(decision), insert])

    async def decide_once(self, fingerprint: bytes, decision: Decision) -> bool:
        """Records a decision that had no admission, unless this fingerprint has had one."""
        self._require_room()
        mark = ("INSERT OR IGNORE INTO judged (fingerprint) VALUES (?)", (fingerprint,))
        insert = "INSERT INTO decided (decision) SELECT ? WHERE changes()"
        return bool(await self._write([mark, (insert, (decision.SerializeToString(),))]))

    async def read(self, *, after: int) -> list[tuple[int, Decision]]:
        """The next page of decisions, with their numbers."""

        def page() -> list[tuple[int, bytes]]:
            with self._lock:
                return self._database.execute(log.PAGE, (after,)).fetchall()

        try:
            rows = await asyncio.to_thread(page)
        except sqlite3.Error as error:
            raise StageError(f"The outbox cannot be read: {error}.") from error
        return [(number, Decision.FromString(body)) for number, body in rows]

    async def delete(self, *, through: int) -> None:
        await self._write([("DELETE FROM decided WHERE number <= ?", (through,))])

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
        with self._lock:
            self._resources.close()

    def _require_room(self) -> None:
        if self._full:
            raise OverloadedError("Too many decisions are waiting for Kafka. Try again later.")

    async def _write(self, statements: list[_Statement]) -> int:
        """Returns how many rows the last statement changed."""
        written: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._queue.append((statements, written))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain())
        return await asyncio.shield(written)

    async def _drain(self) -> None:
        while self._queue:
            group, self._queue = self._queue, []
            try:
                changes = await asyncio.to_thread(self._commit, [each for each, _ in group])
            except sqlite3.Error as error:
                _log.error("The outbox cannot be written: %s", error)
                for _, written in group:
                    written.set_exception(StageError(f"The outbox cannot be written: {error}."))
            else:
                self.changed.set()
                for (_, written), count in zip(group, changes, strict=True):
                    written.set_result(count)

    def _commit(self, writes: list[list[_Statement]]) -> list[int]:
        with self._lock, self._database as database:
            changes = [[database.execute(*each).rowcount for each in write][-1] for write in writes]
            for table in self._trimmed:
                database.execute(_TRIM.format(table), (self._retained,))
            size = database.execute(_SIZE).fetchone()[0] or 0
        self._full = "decided" not in self._trimmed and size >= self._retained
        return changes


def _close_row(decision: Decision) -> _Statement:
    return "DELETE FROM admitted WHERE id = ? AND choice = ?", (decision.id, decision.choice)
