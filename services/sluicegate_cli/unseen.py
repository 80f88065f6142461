"""The exchanges of some files that a bundle was not trained on, read as often as needed."""

import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Generic

from sluicegate.errors import DataError
from sluicegate.exchange_file import Row, read_rows

_log = logging.getLogger(__name__)


class Unseen(Generic[Row]):
    """Scores on training data are too good, so thresholds and rates from it would be wrong."""

    def __init__(self, paths: Sequence[Path], form: type[Row], trained_on: Collection[str]) -> None:
        if pipe := next((path for path in paths if path.exists() and not path.is_file()), None):
            raise DataError(f"{pipe} is not a regular file, and it must be read several times.")
        self._paths, self._form, self._trained_on = paths, form, trained_on
        self.where = ", ".join(map(str, paths))
        seen = [row.fingerprint() in trained_on for row in self._all()]
        self.left_out, self._count = sum(seen), seen.count(False)
        if not self._count:
            raise DataError(
                f"Every exchange in {self.where} overlaps with the bundle's training data. "
                "Use exchanges that it has not seen."
            )
        if self.left_out:
            _log.warning(
                "Left out %d exchanges of %s that overlap with the bundle's training data.",
                *(self.left_out, self.where),
            )

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self._all() if row.fingerprint() not in self._trained_on)

    def _all(self) -> Iterator[Row]:
        return (row for path in self._paths for row in read_rows(path, self._form))
