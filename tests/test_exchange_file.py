import gzip
import json

import pytest

from sluicegate.errors import DataError
from sluicegate.exchange_file import MAX_LINE_CHARACTERS, BadLine, FinishedExchange, read_lines
from sluicegate.models.transcript import text_of
from tests.support.live import assistant, user

ROW = {"id": "a", "messages": [user("Grüße\u2028"), assistant("Hi")]}
LINE = json.dumps(ROW, ensure_ascii=False).encode()


def read(path, content):
    path.write_bytes(content)
    return list(read_lines(path, FinishedExchange))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("no-final-newline.jsonl", LINE + b"\n" + LINE),
        ("windows.jsonl", b"\xef\xbb\xbf" + LINE + b"\r\n" + LINE + b"\r\n"),
        ("blank-lines.jsonl", b"\n" + LINE + b"\n \n\n" + LINE + b"\n\n"),
        ("role-case.jsonl", LINE.replace(b'"user"', b'"User "') + b"\n" + LINE),
        ("PACKED.JSONL.GZ", gzip.compress(LINE + b"\n" + LINE, mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, name, content):
    assert [line.row for line in read(tmp_path / name, content)] == [FinishedExchange(**ROW)] * 2


@pytest.mark.parametrize(
    ("line", "cause", "name"),
    [
        (b"{", "Invalid JSON", None),
        (LINE.decode().replace("\u2028", "").encode("latin-1"), "UTF-8", None),
        (b'{"id": 7}', "messages", "7"),
        (json.dumps({"id": "b", "messages": [user("x")] * 2}).encode(), "assistant's answer", "b"),
        (LINE.replace(b'"content": "Hi"', b'"Content": "Hi"'), "no content", "a"),
        (b"x" * (2 * MAX_LINE_CHARACTERS + 5), "longer than", None),
    ],
    ids=["broken", "latin-1", "no messages", "no answer", "misspelt key", "too long"],
)
def test_a_bad_line_is_numbered_and_spoils_no_other(tmp_path, line, cause, name):
    first, bad, last = read(tmp_path / "x.jsonl", b"\n".join([LINE, b"", line, LINE]))
    assert isinstance(bad, BadLine)
    assert (bad.number, bad.id, last.number, last.row) == (3, name, 4, first.row)
    assert cause in bad.cause


def test_a_truncated_archive_is_named(tmp_path):
    with pytest.raises(DataError, match=r"x\.gz"):
        read(tmp_path / "x.gz", gzip.compress(LINE)[:-9])


def test_no_spelling_of_an_answers_text_goes_unjudged():
    call = {"name": "five", "arguments": "six"}
    answer = {
        "reasoning_content": "one",
        "reasoning": "two",
        "refusal": "four",
        "function_call": call,
    }
    row = FinishedExchange(messages=[user("Hi"), assistant("three") | answer])
    assert text_of(row.to_exchange().finished) == "one\ntwo\nthree\nfour\nfive six"
