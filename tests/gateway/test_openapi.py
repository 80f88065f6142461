import asyncio
import json
from pathlib import Path

import pytest

from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.support import tiny
from tests.support.command import COMMAND
from tests.support.live import config_file, serving

pytestmark = pytest.mark.anyio

FILE = Path(__file__).parents[2] / "docs/openapi.json"


async def test_the_file_is_what_the_gateway_serves(tiny_server):
    """To renew it: curl 127.0.0.1:8000/openapi.json | python -m json.tool --indent 1"""
    assert (await tiny_server.get("/openapi.json")).json() == json.loads(FILE.read_text())


@pytest.mark.parametrize("target", ["gateway", "console"])
async def test_schemathesis_finds_no_5xx_and_no_hang(tiny_model, tmp_path, request, target):
    config = config_file(tmp_path, admin_keys=["console"], tenants={"a": {"keys": ["gateway"]}})
    examples = 300 if request.config.getoption("full") else 15
    # Random bytes read as several times their tokens, and a short context would overflow on review.
    calm = tiny.save_bundle(tmp_path / "bundle", tiny_model, response=tiny.Thresholds(1000, 50))
    async with (
        load_models(Settings(), calm, "float32", live=True) as models,
        serving(models, tmp_path, config=config, models="m") as live,
    ):
        url = live.admin if target == "console" else str(live.http.base_url)
        described = (await live.http.get(f"{url}/openapi.json")).json()
        # With any other model, nearly every request would end at the 404.
        for path in ("/v1/chat/completions",) if target == "gateway" else ():
            body = described["paths"][path]["post"]["requestBody"]["content"]["application/json"]
            body["schema"]["properties"]["model"] = {"const": "m"}
        (tmp_path / "openapi.json").write_text(json.dumps(described))
        process = await asyncio.create_subprocess_exec(
            *(COMMAND.with_name("st"), "run", "openapi.json", "--url", url, "--seed", "0"),
            *("--checks", "not_a_server_error", "--request-timeout", "60", "-n", str(examples)),
            *("--phases", "fuzzing" if examples < 100 else "coverage,fuzzing"),
            *("--suppress-health-check", "all", "-H", f"authorization: Bearer {target}"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
        )
        report = (await process.communicate())[0].decode()
    print(report, {each["error"] for each in live.decisions()})
    assert process.returncode == 0
    assert " generated, " in report
