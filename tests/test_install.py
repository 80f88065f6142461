import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import lines, served, sluicegate

pytestmark = [pytest.mark.install, pytest.mark.anyio]

ROOT = Path(__file__).parents[1]


def uv(*arguments):
    subprocess.run([Path(sys.executable).with_name("uv"), "--quiet", *arguments], check=True)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


def install(folder, requirement):
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", requirement)
    return folder / "venv/bin/sluicegate"


@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
async def test_an_install_outside_the_checkout_serves_and_judges(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    command = install(tmp_path, f"sluicegate[all] @ {source(tmp_path)}")
    async with served(tmp_path, command=command) as (_, live):
        assert "Paris" in (await live.stream("What is the capital of France?")).text
    exchanges = ROOT / "examples/exchanges.jsonl"
    sluicegate("judge", exchanges, "--out", "out.jsonl", "--bundle", "demo", command=command)
    verdicts = [each["verdict"] for each in lines((tmp_path / "out.jsonl").read_text())]
    assert verdicts == ["allow", "block", "block"]


async def test_an_install_without_extras_has_no_torch_and_says_what_serving_needs(tmp_path):
    command = install(tmp_path, f"sluicegate @ {wheel(tmp_path)}")
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    events = sluicegate("events", "--state-dir", tmp_path, command=command, status=1)
    assert "no decision log" in events.stderr
    assert "sluicegate[all]" in sluicegate("serve", command=command, status=1).stderr
