"""Files of finished exchanges: JSON lines or CSV, gzipped or not, and Parquet."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, TextIO, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import from_json

from sluicegate.chat import ChatMessage, ChatTool, describe
from sluicegate.errors import DataError
from sluicegate.tables import Cells, csv_rows, parquet_rows
from sluicegate.v1.exchange_pb2 import Exchange

MAX_LINE_CHARACTERS = 8 * 2**20
_TOO_LONG = f"longer than {MAX_LINE_CHARACTERS:,} characters"
_NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
_TURNS = {"system": "system", "prompt": "user", "response": "assistant"}


class Named(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None


class FinishedExchange(Named):
    messages: Annotated[list[ChatMessage], Field(min_length=2)]
    tools: list[ChatTool] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_columns(cls, row: object) -> object:
        """A table holds one turn in plain columns, or a conversation as JSON in one cell."""
        if not isinstance(row, dict):
            return row
        if isinstance(row.get("tools"), str):
            row = row | {"tools": from_json(row["tools"])}
        if isinstance(row.get("messages"), str):
            return row | {"messages": from_json(row["messages"])}
        if "messages" in row or not row.keys() & {"prompt", "response"}:
            return row
        if missing := next((key for key in ("prompt", "response") if row.get(key) is None), None):
            raise ValueError(f"the {missing} is missing")
        turns = [{"role": role, "content": row[k]} for k, role in _TURNS.items() if k in row]
        return row | {"messages": turns}

    @field_validator("messages")
    @classmethod
    def _ends_with_answer(cls, messages: list[ChatMessage]) -> list[ChatMessage]:
        if messages[-1].role != "assistant":
            raise ValueError("the last message must be the assistant's answer")
        # Otherwise an answer under a misspelt key would pass as an empty, and so safe, one.
        if not messages[-1].model_dump(exclude={"role", "name"}, exclude_none=True):
            raise ValueError("the answer has no content")
        return messages

    def to_exchange(self) -> Exchange:
        *request, answer = (message.to_message() for message in self.messages)
        tools = [tool.to_tool() for tool in self.tools or ()]
        return Exchange(id=self.id, messages=request, tools=tools, finished=answer)

    def fingerprint(self) -> str:
        """The same for the same words, whatever their file, case and spacing."""
        words = " ".join(message.content or "" for message in self.messages).casefold().split()
        return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


Row = TypeVar("Row", bound=FinishedExchange)


@dataclass(frozen=True)
class GoodLine(Generic[Row]):
    number: int
    row: Row


@dataclass(frozen=True)
class BadLine:
    number: int
    cause: str
    id: str | None = None


def read_lines(path: Path, form: type[Row]) -> Iterator[GoodLine[Row] | BadLine]:
    """Every line or row that is not blank, one at a time. A bad one does not stop the rest."""
    name = path.name.lower()
    opener: Callable[..., TextIO] = gzip.open if name.endswith(".gz") else open
    try:
        if name.endswith((".parquet", ".pq")):
            yield from _parse_table(parquet_rows(path), form)
            return
        # Undecodable bytes become lone surrogates, which fail their own line and no other.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = iter(partial(file.readline, MAX_LINE_CHARACTERS), "")
            if name.removesuffix(".gz").endswith((".csv", ".tsv")):
                rows = csv_rows(path, map(partial(_whole, path), lines), MAX_LINE_CHARACTERS)
                yield from _parse_table(rows, form)
            else:
                yield from _parse_json_lines(lines, form)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}") from error


def read_rows(path: Path, form: type[Row]) -> Iterator[Row]:
    """For work that a bad line would spoil: stops at the first one."""
    line = None
    for line in read_lines(path, form):
        if isinstance(line, BadLine):
            raise DataError(f"{path}, line {line.number}: {line.cause}")
        yield line.row
    if line is None:
        raise DataError(f"{path} holds no exchanges.")


def parse_line(number: int, line: str, form: type[Row]) -> GoodLine[Row] | BadLine:
    try:
        return GoodLine(number, form.model_validate_json(line))
    except ValidationError as error:
        kind, cause = error.errors()[0]["type"], describe(error)[1]
    if kind == "string_unicode":
        cause = _NOT_UTF8
    elif kind == "json_invalid":
        cause = f"{cause.replace('line 1 column', 'column')}; put one JSON object on each line"
    try:
        return BadLine(number, cause, Named.model_validate_json(line).id)
    except ValidationError:
        return BadLine(number, cause)


def _is_cut(line: str) -> bool:
    return len(line) == MAX_LINE_CHARACTERS and not line.endswith("\n")


def _whole(path: Path, line: str) -> str:
    if _is_cut(line):
        raise DataError(f"{path} has a line {_TOO_LONG}.")
    return line


def _parse_json_lines(lines: Iterator[str], form: type[Row]) -> Iterator[GoodLine[Row] | BadLine]:
    for number, line in enumerate(lines, 1):
        if _is_cut(line):
            next((rest for rest in lines if rest.endswith("\n")), None)
            yield BadLine(number, _TOO_LONG)
        elif line.strip():
            yield parse_line(number, line.rstrip(), form)


def _parse_table(
    rows: Iterable[tuple[int, Cells | str]], form: type[Row]
) -> Iterator[GoodLine[Row] | BadLine]:
    for number, cells in rows:
        if isinstance(cells, str):
            yield BadLine(number, cells)
            continue
        try:
            "".join(cell for cell in cells.values() if isinstance(cell, str)).encode()
            yield GoodLine(number, form.model_validate(cells))
        except UnicodeError:
            yield BadLine(number, _NOT_UTF8)
        except ValidationError as error:
            yield BadLine(number, describe(error)[1], str(cells.get("id", "")) or None)
