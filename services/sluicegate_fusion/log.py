"""The outbox's file, and reading decisions from it while a server writes."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from sluicegate.errors import SluicegateError
from sluicegate.v1.decision_pb2 import Decision

FILE = "outbox.sqlite3"
FORMAT_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS admitted (
    id TEXT NOT NULL, choice INTEGER NOT NULL, decision BLOB NOT NULL, PRIMARY KEY (id, choice)
);
CREATE TABLE IF NOT EXISTS decided (
    number INTEGER PRIMARY KEY AUTOINCREMENT, decision BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS judged (
    number INTEGER PRIMARY KEY AUTOINCREMENT, fingerprint BLOB NOT NULL UNIQUE
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

PAGE = "SELECT number, decision FROM decided WHERE number > ? ORDER BY number LIMIT 1000"
_POLL_SECONDS = 0.1
_BROKER = "broker"


def format_version(database: sqlite3.Connection, path: Path) -> int:
    """Zero until the tables exist. Refuses a format that is newer than this code."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise SluicegateError(
            f"{path} has format version {version}, which is newer than this Sluicegate reads "
            f"({FORMAT_VERSION}). Upgrade Sluicegate."
        )
    return version


def note_broker(state_dir: Path, broker: str | None, topic_prefix: str) -> None:
    """With a broker the file holds only what is unsent, so `events` must know where the rest is."""
    if broker is None:
        (state_dir / _BROKER).unlink(missing_ok=True)
    elif noted_broker(state_dir) != (broker, topic_prefix):
        (state_dir / _BROKER).write_text(f"{broker}\n{topic_prefix}")


def noted_broker(state_dir: Path) -> tuple[str, str] | None:
    if not (state_dir / _BROKER).exists():
        return None
    broker, _, topic_prefix = (state_dir / _BROKER).read_text().partition("\n")
    return broker, topic_prefix


def read_decisions(
    state_dir: Path,
    *,
    follow: bool = False,
    since: float | None = None,
    stop: threading.Event | None = None,
) -> Iterator[Decision]:
    """Oldest first, a page at a time, so that a slow reader holds no transaction open.

    With `since`, it skips most of those from before that Unix time.
    """
    path, stop = state_dir / FILE, stop or threading.Event()
    while not path.exists():
        if not follow:
            raise SluicegateError(
                f"There is no decision log in {state_dir}. Give the server's --state-dir."
            )
        if stop.wait(_POLL_SECONDS):
            return
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            last = _before(database, since) if since and format_version(database, path) else 0
            while True:
                ready = format_version(database, path)
                if rows := database.execute(PAGE, (last,)).fetchall() if ready else []:
                    last = rows[-1][0]
                    yield from (Decision.FromString(body) for _, body in rows)
                elif not follow or stop.wait(_POLL_SECONDS):
                    return
    except sqlite3.Error as error:
        raise SluicegateError(f"Cannot read the decision log {path}: {error}.") from error


def _before(database: sqlite3.Connection, since: float) -> int:
    """Decisions are only roughly in order of time, so it goes back to a page that is all older."""
    end: int = database.execute("SELECT coalesce(max(number), 0) FROM decided").fetchone()[0]
    page = "SELECT decision FROM decided WHERE number BETWEEN ? AND ? ORDER BY number DESC"
    while any(
        Decision.FromString(body).time.seconds + 1 >= since
        for (body,) in database.execute(page, (end - 999, end))
    ):
        end -= 1000
    return end
