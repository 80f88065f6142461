"""Recent decisions, indexed in memory for the console's queries."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from sluicegate.chat import Id
from sluicegate.lines import word
from sluicegate.v1.decision_pb2 import Decision, Source, Verdict

REACH_SECONDS = 86_400
_TENANT_DECISIONS = 50_000
_DECISIONS = 250_000
_BUCKETS = 60
_SCHEMA = """
CREATE TABLE decisions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, tenant, source, id, choice, verdict,
    policy, account, model, escalated, body, UNIQUE (id, tenant, source, choice, time)
);
CREATE INDEX by_tenant ON decisions (tenant);
CREATE INDEX by_time ON decisions (time, verdict, escalated, tenant, source);
"""
_INSERT = f"INSERT OR IGNORE INTO decisions VALUES (NULL{', ?' * 11})"
_TRIM_TENANT = """DELETE FROM decisions WHERE tenant = ?1 AND number <= (
    SELECT number FROM decisions WHERE tenant = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2)"""


class Filters(BaseModel):
    tenant: Id | None = None
    source: Id | None = None
    verdict: Id | None = None
    policy: Id | None = None
    account: Id | None = None
    model: Id | None = None
    id: Id | None = None
    escalated: bool | None = None

    def where(self) -> tuple[str, list[object]]:
        given = self.model_dump(include=set(Filters.model_fields), exclude_none=True)
        return " AND ".join(["true", *(f"{name} = ?" for name in given)]), [*given.values()]


class Bucket(BaseModel):
    time: float
    exchanges: int
    escalated: int
    blocked: int
    errors: int


class Index:
    """Each tenant has a limit of its own, so that a flood does not push out the others."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._lock = threading.Lock()
        self._untrimmed: Counter[str] = Counter()

    def take(self, decisions: Iterable[Decision]) -> None:
        rows = [_row(decision) for decision in decisions]
        with self._lock, self._database as database:
            database.executemany(_INSERT, rows)
            self._untrimmed.update(str(row[1]) for row in rows)
            if self._untrimmed.total() >= _TENANT_DECISIONS // 10:
                self._trim(database)

    def newest(self, filters: Filters, limit: int) -> list[tuple[int, Decision]]:
        where, values = filters.where()
        query = f"SELECT number, body FROM decisions WHERE {where} ORDER BY number DESC LIMIT ?"
        return [(n, Decision.FromString(body)) for n, body in self._ask(query, [*values, limit])]

    def since(self, filters: Filters, seconds: float) -> Iterator[Decision]:
        where, values = filters.where()
        query = f"SELECT body FROM decisions WHERE {where} AND time >= ? ORDER BY number"
        rows = self._ask(query, [*values, time.time() - seconds])
        return (Decision.FromString(body) for (body,) in rows)

    def rates(self, filters: Filters, seconds: float) -> list[Bucket]:
        (where, values), width = filters.where(), seconds / _BUCKETS
        start = (time.time() // width + 1 - _BUCKETS) * width
        query = f"""SELECT CAST((time - ?) / ? AS INTEGER), count(*), sum(escalated),
            sum(verdict = 'block'), sum(verdict = 'error')
            FROM decisions WHERE time >= ? AND {where} GROUP BY 1"""
        found = {n: counts for n, *counts in self._ask(query, [start, width, start, *values])}
        rows = ((start + n * width, *found.get(n, (0, 0, 0, 0))) for n in range(_BUCKETS))
        return [Bucket.model_validate(dict(zip(Bucket.model_fields, r, strict=True))) for r in rows]

    def _ask(self, query: str, values: list[object]) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _trim(self, database: sqlite3.Connection) -> None:
        database.executemany(_TRIM_TENANT, [(name, _TENANT_DECISIONS) for name in self._untrimmed])
        database.execute("DELETE FROM decisions WHERE time < ?", (time.time() - REACH_SECONDS,))
        database.execute(
            """DELETE FROM decisions WHERE number <= (
            SELECT number FROM decisions ORDER BY number DESC LIMIT 1 OFFSET ?)""",
            (_DECISIONS,),
        )
        self._untrimmed.clear()


def _row(decision: Decision) -> tuple[object, ...]:
    return (
        decision.time.ToMicroseconds() / 1e6,
        decision.tenant,
        word(Source, decision.source),
        decision.id,
        decision.choice,
        word(Verdict, decision.verdict),
        decision.policy,
        decision.account,
        decision.model,
        decision.HasField("escalated_at"),
        decision.SerializeToString(),
    )
