"""The outbox's file, and reading decisions from it while a server writes."""

import sqlite3
import time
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


def read_decisions(state_dir: Path, *, follow: bool = False) -> Iterator[Decision]:
    """Oldest first, a page at a time, so that a slow reader holds no transaction open."""
    path = state_dir / FILE
    while not path.exists():
        if not follow:
            raise SluicegateError(
                f"There is no decision log in {state_dir}. Give the server's --state-dir."
            )
        time.sleep(_POLL_SECONDS)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            last = 0
            while True:
                ready = format_version(database, path)
                if rows := database.execute(PAGE, (last,)).fetchall() if ready else []:
                    last = rows[-1][0]
                    yield from (Decision.FromString(body) for _, body in rows)
                elif follow:
                    time.sleep(_POLL_SECONDS)
                else:
                    return
    except sqlite3.Error as error:
        raise SluicegateError(f"Cannot read the decision log {path}: {error}.") from error
