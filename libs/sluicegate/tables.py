"""The numbered rows of a CSV or Parquet file, as cells by column name."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from sluicegate.errors import DataError

Cells = dict[str, object]

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_PARQUET_BATCH = 256
_COLUMNS = "columns named prompt and response, or one named messages"


def _names(header: Iterable[str]) -> list[str]:
    return ["_".join(name.lower().replace("-", " ").split()) for name in header]


def _is_header(names: Sequence[str]) -> bool:
    return "messages" in names or {"prompt", "response"} <= set(names)


def _require_distinct(path: Path, names: Sequence[str]) -> None:
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise DataError(f"{path} has two columns named {twice}. Rename or delete one.")


def csv_rows(
    path: Path, lines: Iterator[str], cell_limit: int
) -> Iterator[tuple[int, Cells | str]]:
    """A row that cannot be used comes as its cause. Rows are numbered as in a spreadsheet."""
    top = list(islice(lines, _TITLE_LINES))
    if not any(line.strip() for line in top):
        return
    csv.field_size_limit(cell_limit)
    number, separator, names = _header(path, top)
    _require_distinct(path, names)
    spaced = f"{separator} " in top[number - 1]
    rest = chain(top[number:], lines)
    rows = csv.reader(rest, delimiter=separator, skipinitialspace=spaced, strict=True)
    try:
        for row in rows:
            number += 1
            if any(cell.strip() for cell in row[len(names) :]):
                yield number, f"more cells than the header; put text with {separator!r} in quotes"
            elif any(cell.strip() for cell in row) and _names(row) != names:
                cells = zip(names, row, strict=False)
                yield number, {k: cell for k, cell in cells if cell.strip() or k == "response"}
    except csv.Error as error:
        raise DataError(
            f"{path}, line {number + 1}: {error}. Check that its quotes are closed."
        ) from error


def _header(path: Path, top: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(top, 1):
        for separator in _SEPARATORS:
            names = _names(cell.strip().strip('"') for cell in line.split(separator))
            if _is_header(names):
                row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                return number, separator, _names(row)
    raise DataError(f"{path} has no header with {_COLUMNS}, or is not saved as CSV UTF-8.")


def parquet_rows(path: Path) -> Iterator[tuple[int, Cells | str]]:
    import pyarrow  # Slow to import, and only this format needs it.
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            names = _names(file.schema_arrow.names)
            if not _is_header(names):
                raise DataError(f"{path} needs {_COLUMNS}.")
            _require_distinct(path, names)
            batches = (each.rename_columns(names) for each in file.iter_batches(_PARQUET_BATCH))
            for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
                if cells := {name: cell for name, cell in row.items() if cell is not None}:
                    yield number, cells
    except pyarrow.ArrowException as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from error
