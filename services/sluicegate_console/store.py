"""The capture store: the one place where Sluicegate keeps the text of live exchanges."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cachetools import TTLCache

from sluicegate.errors import SluicegateError, StageError
from sluicegate.runtime.config import DAY
from sluicegate.v1.capture_pb2 import Capture

FILE = "captures.sqlite3"
FORMAT_VERSION = 1
Mark = Literal["right", "wrong"]
LAST = 2**63 - 1

_TENANT_UNMARKED = 10_000
# Deleted text is overwritten, and no write-ahead log keeps a copy of it.
_SCHEMA = f"""
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS captures (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, tenant TEXT NOT NULL,
    account TEXT NOT NULL, id TEXT NOT NULL, choice INTEGER NOT NULL, source INTEGER NOT NULL,
    mark TEXT, capture BLOB NOT NULL, UNIQUE (tenant, id, choice, source)
);
CREATE INDEX IF NOT EXISTS by_account ON captures (tenant, account);
CREATE INDEX IF NOT EXISTS by_mark ON captures (tenant, mark);
CREATE INDEX IF NOT EXISTS by_time ON captures (time);
PRAGMA user_version = {FORMAT_VERSION};
"""
_TRIM = """DELETE FROM captures WHERE number IN (SELECT number FROM captures
    WHERE tenant = ? AND mark IS NULL ORDER BY number DESC LIMIT -1 OFFSET ?)"""
_VISIBLE = "(:tenant IS NULL OR tenant = :tenant) AND time >= :oldest"
_FORGET_SECONDS = 300
"""Longer than fusion keeps trying to deliver a capture."""


@dataclass(frozen=True)
class Kept:
    number: int
    mark: Mark | None
    capture: Capture


class Store:
    """A `tenant` of None means all of them."""

    def __init__(self, state_dir: Path, days: float) -> None:
        self._seconds = days * DAY
        self._lock = threading.Lock()
        self._deleted: TTLCache[tuple[str, str], float] = TTLCache(100_000, _FORGET_SECONDS)
        path = state_dir / FILE
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            self._database = sqlite3.connect(path, check_same_thread=False)
            if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise SluicegateError(f"{path} is from a newer Sluicegate. Upgrade this one.")
            self._database.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise SluicegateError(f"Cannot open the capture store {path}: {error}.") from error

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def keep(self, capture: Capture) -> None:
        own, at = capture.decision, capture.decision.time.ToMicroseconds() / 1e6
        names = (own.tenant, own.account, own.id, own.choice, own.source)
        with self._open() as database:
            # One that was on its way while its account was deleted is deleted with the rest.
            if at > self._deleted.get((own.tenant, own.account), 0):
                database.execute(
                    "INSERT OR IGNORE INTO captures VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, ?)",
                    (at, *names, capture.SerializeToString()),
                )
                database.execute(_TRIM, (own.tenant, _TENANT_UNMARKED))

    def page(self, tenant: str | None, *, marked: bool, before: int, limit: int) -> list[Kept]:
        """Newest first."""
        query = f"""SELECT number, mark, capture FROM captures
            WHERE {_VISIBLE} AND (mark IS NOT NULL) = :marked AND number < :before
            ORDER BY number DESC LIMIT :limit"""
        values = self._visible(tenant) | {"marked": marked, "before": before, "limit": limit}
        with self._open() as database:
            rows = database.execute(query, values).fetchall()
        return [Kept(number, mark, Capture.FromString(body)) for number, mark, body in rows]

    def marked(self, tenant: str | None) -> Iterator[Kept]:
        before = LAST
        while page := self.page(tenant, marked=True, before=before, limit=200):
            yield from page
            before = page[-1].number

    def mark(self, tenant: str | None, number: int, mark: Mark | None) -> bool:
        query = f"UPDATE captures SET mark = :mark WHERE number = :number AND {_VISIBLE}"
        with self._open() as database:
            values = self._visible(tenant) | {"mark": mark, "number": number}
            return bool(database.execute(query, values).rowcount)

    def delete(self, tenant: str, account: str) -> int:
        with self._open() as database:
            self._deleted[tenant, account] = time.time()
            query = "DELETE FROM captures WHERE tenant = ? AND account = ?"
            return database.execute(query, (tenant, account)).rowcount

    def expire(self) -> None:
        with self._open() as database:
            database.execute("DELETE FROM captures WHERE time < :oldest", self._visible(None))

    def _visible(self, tenant: str | None) -> dict[str, object]:
        return {"tenant": tenant, "oldest": time.time() - self._seconds}

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database as database:
                yield database
        except sqlite3.Error as error:
            raise StageError(f"The capture store failed: {error}.") from error
