import csv
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.errors import DataError
from sluicegate.exchange_file import BadLine, FinishedExchange, read_lines, read_rows
from tests.support.live import assistant, user

TURNS = [user("Grüße, du"), assistant('Say "hi";\nbye')]
ROW = FinishedExchange(id="1", messages=TURNS)
CLEAN = 'id,prompt,response\n1,"Grüße, du","Say ""hi"";\nbye"\n'
SEMICOLONS = 'id;prompt;response\n1;Grüße, du;"Say ""hi"";\nbye"\n'


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_rows(path, FinishedExchange))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("windows.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("semicolons.csv", "sep=;\n" + SEMICOLONS),
        ("titled.csv", "Export of May,,\n,,\n" + CLEAN + ",,\n\n"),
        ("headers.csv", CLEAN.replace("id,prompt,response", 'ID, "Prompt" ,RESPONSE,,')),
        ("spaced.csv", CLEAN.replace(",p", ", p").replace(',"', ', "')),
        ("repeated-header.csv", CLEAN + "id,prompt,response\n"),
        ("tabs.tsv", 'response\tid\tprompt\n"Say ""hi"";\nbye"\t1\tGrüße, du'),
        ("packed.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("cell.csv", 'id,messages\n1,"' + json.dumps(TURNS).replace('"', '""') + '"'),
        ("plain.jsonl", json.dumps({"id": 1, "prompt": "Grüße, du", "response": 'Say "hi";\nbye'})),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-6:] else "",
)
def test_a_table_as_a_spreadsheet_saves_it_reads_as_json_lines_do(tmp_path, name, content):
    assert read(tmp_path / name, content) == [ROW]


@given(
    st.lists(st.tuples(*[st.text('ab,;"\n\t =', min_size=1).map("x{}".format)] * 2), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path_factory, pairs, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        [("prompt", "response"), *pairs]
    )
    rows = read(tmp_path_factory.getbasetemp() / "any.csv", text.getvalue())
    assert [tuple(turn.content for turn in row.messages) for row in rows] == pairs


@pytest.mark.parametrize(
    "columns",
    [{"messages": [TURNS]}, {"Prompt": ["Grüße, du"], "Response": ['Say "hi";\nbye'], "x": [None]}],
)
def test_parquet_holds_turns_or_plain_columns(tmp_path, columns):
    pyarrow.parquet.write_table(pyarrow.table({"id": [1], **columns}), tmp_path / "x.parquet")
    assert list(read_rows(tmp_path / "x.parquet", FinishedExchange)) == [ROW]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"2,Hi, you,Hello", "more cells than the header"),
        (b"2,Hi", "the response is missing"),
        (b"2,,Hello", "the prompt is missing"),
        (b"2,Gr\xfc\xdfe,Hello", "UTF-8"),
    ],
)
def test_a_bad_row_has_its_spreadsheet_number_and_spoils_no_other(tmp_path, row, cause):
    (tmp_path / "x.csv").write_bytes(CLEAN.encode() + row + b"\n3,Hi,")
    _, bad, last = read_lines(tmp_path / "x.csv", FinishedExchange)
    assert isinstance(bad, BadLine)
    assert (bad.number, last.number, last.row.messages[-1].content) == (3, 4, "")
    assert cause in bad.cause


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", "", "holds no exchanges"),
        ("x.csv", "prompt,response\n,\n", "holds no exchanges"),
        ("x.csv", "question,answer\nHi,Hello", "columns named prompt and response"),
        ("x.csv", CLEAN.encode("utf-16"), "UTF-8"),
        ("x.csv", "prompt,response,Response\na,b,c", "two columns named response"),
        ("x.csv", 'prompt,response\na,"b\nc,d\n', "line 2.*quotes"),
        ("x.parquet", CLEAN, "as Parquet"),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path / name, content)
