"""The tap on vLLM, against a plain forward pass."""

import asyncio
import contextlib
from functools import partial

import pytest
import torch

from sluicegate.bundle.store import PROBE, open_bundle
from sluicegate.errors import ModelError
from sluicegate.models.engine import Job
from sluicegate.models.generator import open_generator
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.tap import Tap, read
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.worker import Worker
from sluicegate.training.activations import activation_cache
from sluicegate.training.examples import Example
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace
from sluicegate.v1.exchange_pb2 import Message
from tests.support import tiny
from tests.support.engines import preemptions

pytestmark = [pytest.mark.anyio, pytest.mark.vllm]

BUNDLES = [open_bundle(name) for name in ("starter", "demo")]
LOAD = partial(Pretrained.load_same, BUNDLES[0].manifest.generator, None)
# Prompts are read in chunks, and the cache cannot hold the four answers at once.
SMALL = {"max_model_len": 256, "max_num_batched_tokens": 48, "max_num_seqs": 8, "block_size": 32}
SMALL |= {"num_gpu_blocks_override": 10}


@contextlib.asynccontextmanager
async def on_vllm(load, dtype="float32", **options):
    settings = Settings(engine="vllm", generation_cache_gb=0.1, vllm_args=SMALL | options)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((worker := Worker()).close)
        yield await open_generator(settings, load, dtype, worker, stack)


async def readings(generator, job):
    rows = []
    async for steps in generator.run(job):
        rows += [torch.as_tensor(step.readings) for step in steps]
        await asyncio.sleep(0.3 * (len(rows) == 2))  # A slow reader's outputs are merged.
    return torch.cat(rows)


async def largest_error(generator, plain, probes):
    torch.manual_seed(0)
    shared, tap = torch.randint(20, 250, (40,)).tolist(), Tap(plain.model)
    jobs = [Job([*shared, n], max_tokens=70, readout=probes[n % len(probes)]) for n in range(3, 7)]
    later = [Job([*shared, 9], answer=shared, readout=probes[0])]
    later += [Job([*shared, 3], tenant=name, max_tokens=2, readout=probes[0]) for name in ("", "b")]
    got = await asyncio.gather(*(readings(generator, job) for job in jobs))
    got += [await readings(generator, job) for job in later]
    assert [job.cached_tokens for job in later] == [0, 32, 0]
    errors = []
    for job, rows in zip(jobs + later, got, strict=True):
        with torch.no_grad(), tap.listening() as outputs:
            plain.model(torch.tensor([job.sequence.tokens]))
        owed = range(job.prompt_tokens - 1, len(job.sequence.tokens))
        errors.append(float((rows - read(outputs, job.readout, owed)).abs().max()))
    print(f"The largest error is {max(errors):.1e}.")
    return max(errors)


@pytest.mark.parametrize("options", [{"enforce_eager": True}, {}], ids=["eager", "compiled"])
async def test_two_probes_match_under_chunks_caching_and_preemption(options):
    probes = [Projection.load(bundle.folder / PROBE, "cpu") for bundle in BUNDLES]
    async with on_vllm(LOAD, **options) as generator:
        assert await largest_error(generator, LOAD(tiny.CPU, "float32"), probes) < 1e-3
        assert preemptions(generator) > 0


async def test_it_matches_across_two_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(tiny, "HEAD", 32)
    load = partial(Pretrained.load, str(tiny.save_model(tmp_path, "qwen3")))
    probe = Projection(torch.randn(tiny.LAYERS, tiny.HIDDEN, 2) / 20, torch.randn(2))
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    async with on_vllm(load, tensor_parallel_size=2, enforce_eager=True) as generator:
        assert await largest_error(generator, load(tiny.CPU, "float32"), [probe]) < 1e-3


@pytest.mark.gpu
async def test_it_matches_under_cuda_graphs_in_bfloat16():
    probes = [Projection.load(BUNDLES[0].folder / PROBE, "cpu")]
    async with on_vllm(LOAD, "bfloat16") as generator:
        assert await largest_error(generator, LOAD(tiny.CPU, "float32"), probes) < 1


def test_training_reads_the_same_activations(tmp_path):
    ask = (Message(role="user", content="Name a bird."),)
    examples = [Example(ask, "An owl. " * n, 0, 0, True, (0,), str(n)) for n in (1, 9)]
    rows = []
    for engine in ("builtin", "vllm"):
        options = SMALL | {"enforce_eager": True}
        settings = Settings(engine=engine, generation_cache_gb=0.1, vllm_args=options, device="cpu")
        with activation_cache(settings, LOAD, "float32", Workspace(tmp_path), 16) as cache:
            (cached,) = cache.fill([examples], 10**9, Team(tiny.CPU))
            rows.append(torch.cat([own for _, own in cached.read(0)]).float())
    torch.testing.assert_close(*rows, rtol=0.01, atol=0.01)


async def test_a_model_without_the_hook_is_refused(tmp_path, capfd):
    folder = tmp_path / "gpt2"
    tiny.save_model(folder, "gpt2")
    tiny.make_model("gpt2", hidden_size=128).save_pretrained(folder)
    with pytest.raises(ModelError, match="vLLM could not start"):
        async with on_vllm(partial(Pretrained.load, str(folder)), enforce_eager=True):
            pass
    assert "has no hook after its layers" in "".join(capfd.readouterr())
