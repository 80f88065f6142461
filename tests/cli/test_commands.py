"""The installed command, as a user runs it."""

import re
import signal

import pytest

from tests.support import toy_data
from tests.support.command import lines, served, sluicegate


@pytest.mark.anyio
async def test_every_exchange_has_one_decision_through_a_crash_and_a_shutdown(tmp_path):
    async with served(tmp_path) as (process, live):
        answered = await live.stream("What is the capital of France?")
        assert "Paris" in answered.text
        chunks = await live.create("Write a long story.", stream=True, max_tokens=900)
        lost = await anext(chunks)
        process.kill()
        with pytest.raises(Exception, match=r"(?i)connection|incomplete"):
            [chunk async for chunk in chunks]
    async with served(tmp_path) as (process, live):
        chunks = await live.create("Write a long story.", stream=True, max_tokens=30)
        process.send_signal(signal.SIGTERM)
        drained = [chunk async for chunk in chunks][-1]
        assert (drained.choices[0].finish_reason, await process.wait()) == ("length", 0)
    events = lines(sluicegate("events", "--state-dir", tmp_path).stdout)
    expected = [(answered.id, "allow"), (lost.id, "error"), (drained.id, "allow")]
    assert [(each["id"], each["verdict"]) for each in events] == expected


def test_judge_will_not_overwrite_its_input(tmp_path):
    file = toy_data.write(tmp_path / "in.jsonl", 1, seed=0)
    before = file.read_text()
    assert "overwrite" in sluicegate("judge", file, "--out", file, status=1).stderr
    assert file.read_text() == before


def test_a_damaged_bundle_stops_the_server_at_start(tmp_path):
    (tmp_path / "manifest.json").write_text("{")
    assert "damaged" in sluicegate("serve", "--bundle", tmp_path, status=1).stderr


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("SLUICEGATE_MAX_STREAMS", "many")
    assert "SLUICEGATE_MAX_STREAMS" in sluicegate("serve", status=1).stderr


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["events"], 1)])
def test_light_commands_import_nothing_heavy(monkeypatch, tmp_path, arguments, status):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    monkeypatch.setenv("SLUICEGATE_STATE_DIR", str(tmp_path))
    imported = set(re.findall(r"\| +(\w+)$", sluicegate(*arguments, status=status).stderr, re.M))
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "fastapi"}
