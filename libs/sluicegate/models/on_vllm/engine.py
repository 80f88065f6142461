"""Jobs on vLLM, with the progress that the built-in engine reports."""

import asyncio
import hashlib
import logging
import signal
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any
from weakref import WeakKeyDictionary

import torch
from safetensors.torch import save

from sluicegate.choices import Dtype
from sluicegate.errors import ModelError, StageError
from sluicegate.models.engine import Job, Progress
from sluicegate.models.on_vllm.arguments import COLUMNS, KEY, configure
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.sampling import Odds
from sluicegate.models.tap import Activations, Readings, readings_of
from sluicegate.runtime.settings import Settings

_log = logging.getLogger(__name__)


class VllmEngine:
    def __init__(
        self, settings: Settings, pretrained: Pretrained, dtype: Dtype, activations: Activations
    ) -> None:
        options = dict(settings.vllm_args)
        if settings.generation_cache_gb:
            options.setdefault("kv_cache_memory_bytes", int(settings.generation_cache_gb * 1e9))
        full = settings.activations == "full"
        try:
            config = configure(str(pretrained.folder), dtype, options, full=full)
            from vllm.v1.engine.async_llm import AsyncLLM

            _keep_rows_on_merge()
            self._llm = AsyncLLM.from_vllm_config(config)
        except (RuntimeError, ValueError) as error:
            raise ModelError(f"vLLM could not start: {error}") from error
        # The pass that scores the last token samples one more, which needs a place.
        self.context: int = self._llm.model_config.max_model_len - 1
        self._ends = pretrained.end_tokens
        self._activations = activations
        self._columns: WeakKeyDictionary[Projection, range] = WeakKeyDictionary()
        self._installing = asyncio.Lock()
        self._open: Counter[str] = Counter()

    def close(self) -> None:
        self._llm.shutdown()

    async def run(self, job: Job) -> AsyncGenerator[Sequence[Progress]]:
        from vllm.v1.engine.exceptions import EngineDeadError, EngineGenerateError

        if isinstance(job.readout, Projection) and job.readout not in self._columns:
            await self._install(job.readout)
        tenant, tokens = job.sequence.tenant, job.sequence.tokens
        salt = hashlib.sha256(tenant.encode()).hexdigest()
        prompt = {"type": "token", "prompt_token_ids": list(tokens), "cache_salt": salt}
        # A tenant's first requests go before another tenant's hundredth.
        outputs = self._llm.generate(
            prompt, self._parameters(job), uuid.uuid4().hex, priority=self._open[tenant]
        )
        self._open[tenant] += 1
        try:
            async with aclosing(outputs):
                async for output in outputs:
                    yield self._progress(job, output)
                    if job.done:
                        return
        except EngineDeadError:
            _log.error("vLLM's engine has died, so this process stops, to be started again.")
            signal.raise_signal(signal.SIGTERM)
            raise StageError("vLLM's engine has died.") from None
        except EngineGenerateError:
            raise StageError("vLLM failed during a forward pass.") from None
        finally:
            self._open -= Counter([tenant])
        raise StageError("vLLM ended the answer before its end.")

    async def _install(self, probe: Projection) -> None:
        async with self._installing:
            if probe in self._columns:
                return
            width = probe.weight.shape[-1]
            taken = {column for columns in self._columns.values() for column in columns}
            runs = (range(first, first + width) for first in range(COLUMNS - width + 1))
            if (free := next((run for run in runs if taken.isdisjoint(run)), None)) is None:
                raise StageError(f"The loaded bundles have over {COLUMNS // 2} policies in all.")
            tensors = save({"weight": probe.weight})
            await self._llm.collective_rpc("install_probe", args=(free.start, tensors))
            self._columns[probe] = free

    def _parameters(self, job: Job) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        sampler, known = job.sampler, len(job.sequence.tokens)
        tuning: dict[str, Any] = dict(sampler.tuning)
        if "top_k" in tuning:
            tuning["top_k"] = int(tuning["top_k"])
        return SamplingParams(
            temperature=0 if sampler.greedy or not sampler.top_p else sampler.temperature,
            top_p=sampler.top_p or 1,
            seed=sampler.seed,
            max_tokens=job.limit - known + bool(job.readout),
            stop_token_ids=list(self._ends),
            logprobs=sampler.alternatives,
            structured_outputs=sampler.schema and StructuredOutputsParams(json=sampler.schema),
            # A cached position is not computed, and a finished answer needs every one.
            skip_reading_prefix_cache=job.unreported < known - 1,
            extra_args={KEY: {"next": job.unreported, "rows": []}} if job.readout else None,
            output_kind=RequestOutputKind.DELTA,
            detokenize=False,
            **tuning,
        )

    def _progress(self, job: Job, output: Any) -> list[Progress]:
        """One for each pass that sampled a token, with the rows of the positions up to it."""
        if job.cached_tokens is None:
            job.cached_tokens = output.num_cached_tokens or 0
        (answer,), tokens, steps = output.outputs, job.sequence.tokens, []
        rows = self._rows(job, output)
        for n, token in enumerate(answer.token_ids):
            owed, job.unreported = len(tokens) - job.unreported, len(tokens)
            own = None
            if rows is not None:
                own, rows = rows[:owed], rows[owed:]
                if len(own) < owed:
                    raise StageError("vLLM skipped a position, which has no score.")
            spare = len(tokens) == job.limit
            stopped = token in self._ends and not spare
            if not (spare or stopped):
                tokens.append(token)
            job.done = spare or stopped or (own is None and len(tokens) == job.limit)
            odds = _odds(token, answer.logprobs[n], job) if answer.logprobs else None
            steps.append(
                Progress(own, None if spare or stopped else token, job.done, stopped, odds)
            )
        return steps

    def _rows(self, job: Job, output: Any) -> Readings | None:
        if job.readout is None:
            return None
        if not (data := bytearray().join((output.kv_transfer_params or {}).get(KEY, ()))):
            return []
        if isinstance(job.readout, Projection):
            own = self._columns[job.readout]
            rows = torch.frombuffer(data, dtype=torch.float32).view(-1, COLUMNS)
            return readings_of(rows[:, own.start : own.stop] + job.readout.bias)
        full = self._activations
        return torch.frombuffer(data, dtype=full.dtype).view(-1, *full.shape)


def _odds(token: int, ranked: dict[int, Any], job: Job) -> Odds:
    pairs = sorted(((each, entry.logprob) for each, entry in ranked.items()), key=lambda p: -p[1])
    return Odds(ranked[token].logprob, pairs[: job.sampler.alternatives])


def _keep_rows_on_merge() -> None:
    """vLLM merges a slow reader's outputs, and would keep only the last one's rows."""
    from vllm.outputs import RequestOutput

    if hasattr(add := RequestOutput.add, KEY):
        return

    def merge(self: Any, later: Any, aggregate: bool) -> None:
        rows = (self.kv_transfer_params or {}).get(KEY, [])
        rows += (later.kv_transfer_params or {}).get(KEY, [])
        add(self, later, aggregate)
        self.kv_transfer_params = {KEY: rows}

    setattr(merge, KEY, True)
    RequestOutput.add = merge
