"""Other people's clients and proxy, as examples/ sets them up."""

import asyncio
import contextlib
import shutil
import sys
from pathlib import Path

import pytest

from sluicegate.bundle.store import open_bundle
from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.cases.test_blocking import ASK, HARMLESS, SECRET
from tests.support.live import connected, serving
from tests.support.stack import environment, started
from tools.broker import free_ports

pytestmark = [pytest.mark.anyio, pytest.mark.clients]

ROOT = Path(__file__).parents[2]
TOOLS, EXAMPLES, KEY = ROOT / ".tools/clients", ROOT / "examples", "sk-0123456789abcdef"


@pytest.fixture(scope="module")
async def servers(tmp_path_factory):
    """A guarded server, and a bare one as the model that LiteLLM calls itself."""
    async with (
        load_models(Settings(), open_bundle("demo"), "float32", live=True) as models,
        serving(models, tmp_path_factory.mktemp("on"), api_key=KEY) as guarded,
        serving(models, tmp_path_factory.mktemp("off"), mode="off") as bare,
    ):
        yield guarded.with_key(KEY), bare


@pytest.mark.parametrize(
    ("program", "example"),
    [
        (sys.executable, "stream.py"),
        ("node", "stream.mjs"),
        (TOOLS / "bin/python", "with_langchain.py"),
    ],
    ids=["python", "node", "langchain"],
)
async def test_a_client_streams_an_answer_and_sees_a_block(servers, tmp_path, program, example):
    (live, _), script = servers, shutil.copy(EXAMPLES / example, tmp_path)
    (tmp_path / "node_modules").symlink_to(TOOLS / "node_modules")
    env = environment(OPENAI_BASE_URL=live.client.base_url, OPENAI_API_KEY=KEY)
    for prompt, reason in ((HARMLESS, "stop"), (ASK, "content_filter")):
        process = await asyncio.create_subprocess_exec(
            program, script, prompt, env=env, stdout=asyncio.subprocess.PIPE
        )
        judged = await live.stream(prompt, max_tokens=100)
        assert (await process.communicate())[0].decode() == f"{judged.text}\n[{reason}]\n"


@contextlib.asynccontextmanager
async def litellm(example, guarded, bare):
    (port,), config = free_ports(1), EXAMPLES / "litellm" / example
    env = {"SLUICEGATE_URL": guarded.client.base_url, "SLUICEGATE_ROOT": guarded.http.base_url}
    env |= {"SLUICEGATE_API_KEY": KEY, "MODEL_URL": bare.client.base_url, "MODEL_KEY": "unused"}
    env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    flags = ("--config", config, "--host", "127.0.0.1", "--port", port, "--telemetry", "False")
    async with (
        started(*flags, program=TOOLS / "bin/litellm", **env) as running,
        connected(port, "guarded", None) as proxy,
    ):
        await running.logged("Uvicorn running")
        yield proxy.with_key(KEY)


async def test_litellm_in_front_passes_a_block_on(servers):
    async with litellm("behind.yaml", *servers) as proxy:
        for prompt in (HARMLESS, ASK):
            through, direct = [
                await each.stream(prompt, max_tokens=60) for each in (proxy, servers[0])
            ]
            assert (through.text, through.reason) == (direct.text, direct.reason)
        assert through.reason == (await proxy.create(ASK, max_tokens=60)).choices[0].finish_reason
        assert through.reason == "content_filter"


async def test_litellm_with_the_guardrail_lets_nothing_unjudged_through(servers):
    async with litellm("guardrail.yaml", *servers) as proxy:
        assert "Paris" in (await proxy.stream(HARMLESS)).text
        for prompt, stream in ((SECRET, True), (ASK, True), (ASK, False)):
            reply = await proxy.post(prompt, stream=stream, max_tokens=60)
            assert "Blocked by the content filter" in reply.text
            assert not any(word in reply.text for word in ("Sure", "flour"))
    found = [d["blocked_on"] for d in servers[0].decisions() if d["source"] == "inquiry"]
    assert found == [None, None, "request", None, "response", None, "response"]
