import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import MODEL, lines, served, sluicegate
from tests.support.live import connected
from tests.support.stack import started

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
    subprocess.run([command.with_name("python"), "-c", "import sluicegate.client"], check=True)  # noqa: ASYNC221
    events = sluicegate("events", "--state-dir", tmp_path, command=command, status=1)
    assert "no decision log" in events.stderr
    assert "sluicegate[all]" in sluicegate("serve", command=command, status=1).stderr


async def test_the_gateway_runs_without_torch(tmp_path):
    command = install(tmp_path, f"sluicegate[gateway] @ {wheel(tmp_path)}")
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    arguments = ("service", "gateway", "--port", 0, "--state-dir", tmp_path)
    async with started(*arguments, program=command) as gateway:
        port = int((await gateway.logged(r"127.0.0.1:(\d+)"))[1])
        async with connected(port, MODEL, tmp_path) as live:
            statuses = [(await live.http.get(p)).status_code for p in ("/healthz", "/readyz")]
            assert [*statuses, (await live.post("Hi")).status_code] == [200, 503, 503]
