"""Stages that remember their answers on disk, so that calibration can replay and resume."""

import hashlib
import sqlite3
from collections.abc import AsyncGenerator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from sluicegate.bundle.store import CLASSIFIER, PROBE
from sluicegate.choices import Dtype
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_cli.embedded import Models

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS answers (key BLOB, part INTEGER, body BLOB, PRIMARY KEY (key, part));
"""


@contextmanager
def remembering(models: Models, dtype: Dtype, work_dir: Path) -> Iterator[Models]:
    """The file holds the answers' text, so only its owner may enter its folder."""
    folder = work_dir / "scores"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "scores.sqlite3")) as database:
        database.executescript(_SCHEMA)
        memory = _Memory(database, models, dtype)
        yield replace(models, generation=memory.generation, review=memory.review)


class _Memory:
    """Keys cover the weights and not the bundle's digest, which new thresholds change."""

    def __init__(self, database: sqlite3.Connection, models: Models, dtype: Dtype) -> None:
        self._database = database
        self._models = models
        manifest, policies = models.bundle.manifest, models.bundle.policies
        self._probe = repr((manifest.generator, manifest.files[PROBE], policies, dtype))
        self._classifier = repr((manifest.classifier, manifest.files[CLASSIFIER], policies, dtype))

    async def generation(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        key = _key(self._probe, Exchange(messages=exchange.messages, finished=exchange.finished))
        if not (bodies := self._recall(key)):
            bodies = [
                frame.SerializeToString() async for frame in self._models.generation(exchange)
            ]
            self._remember(key, bodies)
        for frame in map(Frame.FromString, bodies):
            frame.bundle_digest = exchange.bundle_digest
            yield frame

    async def review(self, request: ReviewRequest) -> ReviewResponse:
        assert self._models.review is not None
        content = ReviewRequest(
            messages=request.messages,
            segments=request.segments,
            first_checkpoint=request.first_checkpoint,
        )
        key = _key(self._classifier, content)
        if not (bodies := self._recall(key)):
            bodies = [(await self._models.review(request)).SerializeToString()]
            self._remember(key, bodies)
        response = ReviewResponse.FromString(bodies[0])
        response.bundle_digest = request.bundle_digest
        return response

    def _recall(self, key: bytes) -> list[bytes]:
        rows = self._database.execute(
            "SELECT body FROM answers WHERE key = ? ORDER BY part", (key,)
        )
        return [body for (body,) in rows]

    def _remember(self, key: bytes, bodies: list[bytes]) -> None:
        with self._database:
            self._database.execute("DELETE FROM answers WHERE key = ?", (key,))
            rows = ((key, part, body) for part, body in enumerate(bodies))
            self._database.executemany("INSERT INTO answers VALUES (?, ?, ?)", rows)


def _key(weights: str, content: Exchange | ReviewRequest) -> bytes:
    return hashlib.sha256(weights.encode() + content.SerializeToString()).digest()
