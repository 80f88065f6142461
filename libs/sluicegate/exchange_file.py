"""Files of finished exchanges: JSON lines, gzipped or not."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from sluicegate.chat import ChatMessage, describe
from sluicegate.errors import DataError
from sluicegate.v1.exchange_pb2 import Exchange

MAX_LINE_CHARACTERS = 8 * 2**20


class Named(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None


class FinishedExchange(Named):
    messages: Annotated[list[ChatMessage], Field(min_length=2)]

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
        return Exchange(id=self.id, messages=request, finished=answer)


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
    """Every line that is not blank, one at a time. A bad line does not stop the ones after it."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Undecodable bytes become lone surrogates, which fail their own line and no other.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = iter(partial(file.readline, MAX_LINE_CHARACTERS), "")
            for number, line in enumerate(lines, 1):
                if len(line) == MAX_LINE_CHARACTERS and not line.endswith("\n"):
                    next((rest for rest in lines if rest.endswith("\n")), None)
                    yield BadLine(number, f"longer than {MAX_LINE_CHARACTERS:,} characters")
                elif line.strip():
                    yield parse_line(number, line.rstrip(), form)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}") from error


def read_rows(path: Path, form: type[Row]) -> Iterator[Row]:
    """For work that a bad line would spoil: stops at the first one."""
    for line in read_lines(path, form):
        if isinstance(line, BadLine):
            raise DataError(f"{path}, line {line.number}: {line.cause}")
        yield line.row


def parse_line(number: int, line: str, form: type[Row]) -> GoodLine[Row] | BadLine:
    try:
        return GoodLine(number, form.model_validate_json(line))
    except ValidationError as error:
        kind, cause = error.errors()[0]["type"], describe(error)[1]
    if kind == "string_unicode":
        cause = "not UTF-8 text; save the file as UTF-8"
    elif kind == "json_invalid":
        cause = f"{cause.replace('line 1 column', 'column')}; put one JSON object on each line"
    try:
        return BadLine(number, cause, Named.model_validate_json(line).id)
    except ValidationError:
        return BadLine(number, cause)
