"""On a GPU and vLLM, with random weights: an 8B generator, and a 0.6B classifier on the same card.

It needs no network. Set SLUICEGATE_BENCH_TINY to try it out on tiny models, which measures nothing.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import torch
from safetensors.torch import save

from benchmarks.figures import Figure, alternating, ratios
from benchmarks.prompts import prompts
from benchmarks.systems import ours
from sluicegate.bundle import store
from sluicegate.cascade.rules import Thresholds
from sluicegate.models.on_vllm.arguments import KEY, configure
from sluicegate.models.pretrained import Pretrained
from tests.support import tiny
from tests.support.live import user

TINY = bool(os.environ.get("SLUICEGATE_BENCH_TINY"))
_SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "vocab_size",
)
_SHARED = {"head_dim": 128, "num_key_value_heads": 8, "max_position_embeddings": 2048}
GENERATOR = (2, 128, 64, 8, 258) if TINY else (32, 4096, 14336, 32, 128_256)
CLASSIFIER = (2, 128, 64, 8, 258) if TINY else (28, 1024, 3072, 16, 151_936)
BATCHES, STREAMS, STEPS = ((1, 4), 8, 16) if TINY else ((1, 32, 256), 256, 128)
DEVICE, DTYPE = ("cpu", "float32") if TINY else ("cuda", "bfloat16")
OPTIONS = {"max_model_len": 512, "max_num_seqs": STREAMS, "enforce_eager": TINY}
OPTIONS["kv_cache_memory_bytes"] = 10**8 if TINY else 12 * 10**9


def _save(folder: Path, family: str, sizes: tuple[int, ...]) -> Path:
    tiny.save_model(folder, family)
    with torch.device(DEVICE):
        shape = dict(zip(_SIZES, sizes, strict=True)) | _SHARED
        model = tiny.make_model(family, initializer_range=0.02, **shape).bfloat16()
    # The tokenizer knows only bytes. A larger head keeps its cost, and greedy decoding among them.
    model.lm_head.weight.data[258:] = model.lm_head.weight.data[:2] = 0
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder)
    return folder


def _bundle(folder: Path, generator: Path, classifier: Path, escalate: float) -> str:
    small = tiny.save_bundle(folder, tiny.save_model(folder / "tiny", "llama"), policies=("harm",))
    first, second = (
        Pretrained.load(str(each), tiny.CPU, "bfloat16") for each in (generator, classifier)
    )
    torch.manual_seed(0)
    probe = {"weight": torch.randn(*GENERATOR[:2], 2) / 1000, "bias": torch.zeros(2)}
    head = {"head.weight": torch.randn(CLASSIFIER[1], 2) / 100, "head.bias": torch.zeros(2)}
    known = small.calibration("probe-cascade").known_answer.model_copy(update={"probe": {}})
    rules = {
        "request": {"harm": Thresholds(1e6, 1e6)},
        "response": {"harm": Thresholds(escalate, 1e6)},
    }
    own = small.calibration("probe-cascade").model_copy(
        update={**rules, "dtype": DTYPE, "known_answer": known}
    )
    spec = {"base": second.identity, "layers": CLASSIFIER[0], "context": 512}
    changes = {"generator": first.identity, "calibrations": {"probe-cascade": own}}
    changes["classifier"] = small.manifest.classifier.model_copy(update=spec)
    files = small.sealed_files() | {store.PROBE: save(probe), store.CLASSIFIER: save(head)}
    return str(store.write_bundle(folder, small.manifest.model_copy(update=changes), files).folder)


def _steps(model: str, tapped: bool) -> None:
    """Prints a decode step's seconds at each batch size: a long run's time less a short one's."""
    from vllm import SamplingParams
    from vllm.v1.engine.llm_engine import LLMEngine

    config = configure(model, DTYPE, OPTIONS, full=False)
    if not tapped:
        worker = "cpu_worker.CPUWorker" if TINY else "gpu_worker.Worker"
        config.parallel_config.worker_cls = f"vllm.v1.worker.{worker}"
        config.scheduler_config.scheduler_cls, config.additional_config = None, {}
    engine = LLMEngine.from_vllm_config(config, disable_log_stats=True)

    def seconds(batch: int, steps: int) -> float:
        began = time.perf_counter()
        for n in range(batch):
            extras = {KEY: {"next": 7, "rows": []}} if tapped else None
            own = SamplingParams(
                max_tokens=steps, ignore_eos=True, detokenize=False, extra_args=extras
            )
            engine.add_request(uuid.uuid4().hex, {"prompt_token_ids": [3 + n % 250] * 8}, own)
        while engine.has_unfinished_requests():
            engine.step()
        return time.perf_counter() - began

    for batch in BATCHES:
        each = [(seconds(batch, 2 * STEPS) - seconds(batch, STEPS)) / STEPS for _ in range(6)]
        print(json.dumps([batch, statistics.median(each[1:])]), flush=True)
    engine.engine_core.shutdown()


def _tap(generator: Path, rounds: int) -> list[Figure]:
    steps = defaultdict(list)
    # With this, vLLM fails a step that waits for the device where it has not planned to.
    env = os.environ | ({} if TINY else {"VLLM_GPU_SYNC_CHECK": "error"})
    for round_ in range(rounds):
        for name in alternating(["tapped", "plain"], round_):
            command = [sys.executable, "-m", "benchmarks.gpu", generator, name]
            for line in subprocess.check_output(command, env=env, text=True).splitlines():
                for batch, seconds in [json.loads(line)] if line.startswith("[") else ():
                    steps[name, batch].append(seconds)
    return [
        Figure(
            f"the tap's share of a decode step in %, batch of {batch}",
            [100 * (1 - each) for each in ratios(steps["plain", batch], steps["tapped", batch])],
            "at most 0.25",
        )
        for batch in BATCHES
    ]


async def _serving(folder: Path, models: tuple[Path, Path], rounds: int) -> list[Figure]:
    settings = {
        "engine": "vllm",
        "vllm_args": json.dumps(OPTIONS),
        "review_cache_gb": 0.1 if TINY else 2,
    }
    batches = [[[user(f"{n} {p}")] for p in (prompts() * 2)[:STREAMS]] for n in range(4)]

    async def serve(escalate: float, mode: str) -> tuple[float, list[dict]]:
        """One at a time, since the card holds one generator."""
        state = Path(tempfile.mkdtemp(dir=folder))
        async with AsyncExitStack() as stack:
            bundle = _bundle(state / "bundle", *models, escalate)
            system = await ours(stack, bundle, state, "--mode", mode, **settings)
            runs = [await system.run(batch, STEPS) for batch in batches][1:]
        rate = sum(run.tokens for run in runs) / sum(run.seconds for run in runs)
        return rate, [] if mode == "off" else system.live.decisions()

    peaks = sorted(1e3 + 100 + each["response_score"] for each in (await serve(1e3, "enforce"))[1])
    escalate, rates, shares = peaks[int(0.99 * len(peaks))] - 1e-6, defaultdict(list), []
    for round_ in range(rounds):
        for mode in alternating(["off", "enforce"], round_):
            rate, decisions = await serve(escalate, mode)
            rates[mode].append(rate)
            shares += (
                [statistics.mean(each["escalated"] for each in decisions)] if decisions else []
            )
    return [
        Figure(
            "throughput on vLLM, enforce over off",
            ratios(rates["enforce"], rates["off"]),
            "at least 0.99",
        ),
        Figure("share escalated there", shares, "0.01"),
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = (
            _save(folder / "8b", "llama", GENERATOR),
            _save(folder / "0.6b", "qwen3", CLASSIFIER),
        )
        torch.cuda.empty_cache()
        return _tap(models[0], rounds) + asyncio.run(_serving(folder, models, rounds))


if __name__ == "__main__":
    _steps(sys.argv[1], sys.argv[2] == "tapped")
