"""The repository that the product writes, on a real tritonserver."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path

import pytest

from sluicegate.bundle.store import write_bundle
from sluicegate.errors import RefusedError, StageError
from sluicegate.runtime.known_answer import greeting, greeting_review
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.triton import models
from sluicegate.runtime.triton.client import TritonModel
from sluicegate.runtime.triton.server import Triton
from sluicegate.v1.models_pb2 import FuseRequest
from sluicegate_cli.embedded import load_models
from sluicegate_fusion.model import fuse
from sluicegate_probe.stage import Probe
from sluicegate_probe.wiring import load_screen
from tests.support.command import sluicegate
from tests.support.stack import environment
from tools.broker import free_ports

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def tritonserver(folder, *flags, path=(), **settings):
    sluicegate("triton", "repository", folder, *flags, env=environment(**settings))
    triton, (port,), shm = Triton.find(None), free_ports(1), uuid.uuid4().hex
    process = await asyncio.create_subprocess_exec(
        *triton.command(folder, port, shm, None),
        env=environment(**triton.environment() | dict(path)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    )
    try:
        yield process, Settings(triton_address=f"127.0.0.1:{port}")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        for region in Path("/dev/shm").glob(f"{shm}*"):  # noqa: ASYNC240
            region.unlink()


async def scores(probe, digest):
    frames = [frame async for frame in probe(greeting(digest))]
    positions = [frames[0].start, *(token for frame in frames for token in frame.tokens.tokens)]
    return [each.scores[name] for each in positions for name in ("cats", "dogs")]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
async def test_all_four_models_give_what_the_cpu_gives_in_process(tiny_bundle, tmp_path, device):
    digest, sizes = tiny_bundle.digest, {"generation_cache_gb": 0.1, "review_cache_gb": 0.1}
    chosen = {"bundle": tiny_bundle.folder, "device": device, "activations": "full", **sizes}
    async with AsyncExitStack() as stack:
        process, settings = await stack.enter_async_context(tritonserver(tmp_path, **chosen))
        generation, probe, review, fusion = [
            await stack.enter_async_context(aclosing(TritonModel(model, settings)))
            for model in (models.GENERATION, models.PROBE, models.REVIEW, models.FUSION)
        ]
        cpu = await stack.enter_async_context(
            load_models(Settings(device="cpu"), tiny_bundle, "float32", live=True)
        )
        while not await generation.ready():
            assert process.returncode is None, await process.stdout.read()
            await asyncio.sleep(0.2)

        screen = load_screen(tiny_bundle)
        wanted = await scores(Probe(cpu.generation, cpu.scorer, digest, screen), digest)
        remote = Probe(generation.stream, probe.call, digest, screen)
        for got in await asyncio.gather(*(scores(remote, digest) for _ in range(8))):
            assert got == pytest.approx(wanted, abs=1e-3)

        (wanted,) = (await cpu.review(greeting_review(digest))).reviews
        requests = [greeting_review(each) for each in (digest, digest, "other", digest)]
        *good, bad, last = await asyncio.gather(*map(review.call, requests), return_exceptions=True)
        assert isinstance(bad, StageError)
        assert "pinned" in str(bad)
        for got in (*good, last):
            assert dict(got.reviews[0].scores) == pytest.approx(dict(wanted.scores), abs=1e-3)

        rules = tiny_bundle.rules("probe-cascade")
        pairs = [
            FuseRequest(
                bundle_digest=digest, strategy=rules.strategy, probe=[0.1] * n, classifier=range(n)
            )
            for n in range(1, 9)
        ]
        fused = await asyncio.gather(*map(fusion.call, pairs))
        assert fused == [await fuse(rules, each) for each in pairs]

        too_long = greeting(digest)
        too_long.finished.content *= 1000
        with pytest.raises(RefusedError, match="context"):
            await anext(generation.stream(too_long))


async def test_a_model_that_misses_its_known_answer_is_never_ready(tiny_bundle, tmp_path):
    calibration = tiny_bundle.calibration("probe-cascade")
    zeros = calibration.known_answer.model_copy(update={"classifier": {"cats": 0, "dogs": 0}})
    changed = {"probe-cascade": calibration.model_copy(update={"known_answer": zeros})}
    manifest = tiny_bundle.manifest.model_copy(update={"calibrations": changed})
    bundle = write_bundle(tmp_path / "bundle", manifest, tiny_bundle.sealed_files())
    async with tritonserver(tmp_path / "m", "--model", "review", bundle=bundle.folder) as (run, _):
        output, _ = await asyncio.wait_for(run.communicate(), 120)
    assert run.returncode != 0
    assert b"is known to be right" in output


async def test_a_model_is_never_ready_where_numpy_garbles_tensors(tiny_bundle, tmp_path):
    numpy_2 = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    flags = ("--model", "probe", "--bundle", tiny_bundle.folder)
    async with tritonserver(tmp_path, *flags, path=numpy_2) as (run, _):
        output, _ = await asyncio.wait_for(run.communicate(), 120)
    assert b"garbles tensors under NumPy 2" in output


def test_without_triton_up_says_how_to_get_it(tmp_path):
    env = environment(triton_server=tmp_path / "missing")
    assert "sluicegate triton install" in sluicegate("up", "--triton", env=env, status=1).stderr
