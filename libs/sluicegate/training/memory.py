"""Answers that were slow to get, kept on disk by their question so that work can resume."""

import hashlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS answers (key BLOB, part INTEGER, body BLOB, PRIMARY KEY (key, part));
"""


class Memory:
    def __init__(self, work_dir: Path, name: str) -> None:
        """The file holds text, so only its owner may enter its folder."""
        folder = work_dir / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = sqlite3.connect(folder / f"{name}.sqlite3", timeout=60)
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def recall(self, question: bytes) -> list[bytes]:
        query = "SELECT body FROM answers WHERE key = ? ORDER BY part"
        return [body for (body,) in self._database.execute(query, (_key(question),))]

    def remember(self, question: bytes, bodies: Sequence[bytes]) -> None:
        key = _key(question)
        with self._database:
            self._database.execute("DELETE FROM answers WHERE key = ?", (key,))
            rows = ((key, part, body) for part, body in enumerate(bodies))
            self._database.executemany("INSERT INTO answers VALUES (?, ?, ?)", rows)


def _key(question: bytes) -> bytes:
    return hashlib.sha256(question).digest()
