"""The generator's activations on the training examples, cached on disk under a size cap.

The probe is linear, so the mean of its scores over a window is its score on the window's mean
activation. The cache holds those means, at the smallest stride that fits the cap.
"""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from sluicegate.choices import Dtype
from sluicegate.errors import DataError
from sluicegate.models.engine import Job
from sluicegate.models.generator import Generator, Load, open_generator
from sluicegate.models.prompt import encode_prompt
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.worker import Worker
from sluicegate.training.examples import Example
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace

SHARD_EXAMPLES = 64
_STORED = torch.bfloat16


def window_ends(tokens: int, window: int, stride: int) -> range:
    """Counted back from the answer's end. An answer shorter than a window has one: itself."""
    return range(tokens, min(tokens, window) - 1, -stride)


@dataclass(frozen=True)
class CachedExamples:
    examples: Sequence[Example]
    store: Workspace
    stride: int

    @property
    def shards(self) -> range:
        return range(math.ceil(len(self.examples) / SHARD_EXAMPLES))

    def read(self, shard: int) -> Iterator[tuple[Example, Tensor]]:
        """Each example with its rows: the last prompt position, then the windows."""
        tensors = self.store.load(str(shard))
        examples = self.examples[shard * SHARD_EXAMPLES : (shard + 1) * SHARD_EXAMPLES]
        return zip(examples, tensors["rows"].split(tensors["counts"].tolist()), strict=True)


@contextmanager
def activation_cache(
    settings: Settings, load: Load, dtype: Dtype, workspace: Workspace, window: int
) -> Iterator["ActivationCache"]:
    """On the engine that the settings choose, so that training reads what serving will."""
    stack, full = AsyncExitStack(), settings.model_copy(update={"activations": "full"})

    async def start() -> Generator:
        worker = Worker()
        stack.push_async_callback(worker.close)
        return await open_generator(full, load, dtype, worker, stack)

    with asyncio.Runner() as loop:
        try:
            yield ActivationCache(loop.run(start()), loop, workspace, window)
        finally:
            loop.run(stack.aclose())


class ActivationCache:
    def __init__(
        self, generator: Generator, loop: asyncio.Runner, workspace: Workspace, window: int
    ) -> None:
        self._generator = generator
        self._loop = loop
        self._workspace = workspace
        self._window = window
        self._readout = generator.activations
        self.shape = self._readout.shape
        self.identity = generator.pretrained.identity

    def fill(
        self, splits: Sequence[Sequence[Example]], max_bytes: int, team: Team
    ) -> list[CachedExamples]:
        """Reads whatever an earlier run has not, and keeps all splits together under the cap."""
        encoded = [[each for each in map(self._encode, split) if each] for split in splits]
        stride = self._stride([len(answer) for split in encoded for *_, answer in split], max_bytes)
        cached = []
        for split in encoded:
            tokens = [(prompt, answer) for _, prompt, answer in split]
            builtin = self._generator.engine is not None
            inputs = (self.identity, builtin, self._readout.dtype, self._window, stride)
            store = self._workspace.step("activations", *inputs, tokens)
            cached.append(CachedExamples([example for example, *_ in split], store, stride))
        if team.leads:
            self._workspace.discard("activations", keep=[each.store for each in cached])
        for each, split in zip(cached, encoded, strict=True):
            for shard in team.progress(team.share(each.shards), "Reading activations", "shard"):
                if not each.store.has(str(shard)):
                    part = split[shard * SHARD_EXAMPLES : (shard + 1) * SHARD_EXAMPLES]
                    jobs = [Job(p, answer=answer, readout=self._readout) for _, p, answer in part]
                    each.store.save(str(shard), self._loop.run(self._read(jobs, stride)))
        team.wait()
        return cached

    def _encode(self, example: Example) -> tuple[Example, list[int], list[int]] | None:
        vocabulary, context = self._generator.pretrained.vocabulary, self._generator.context
        prompt = encode_prompt(vocabulary, example.messages)
        answer = vocabulary.encode_text(example.answer)
        return (example, prompt, answer) if 0 < len(answer) <= context - len(prompt) else None

    def _stride(self, lengths: list[int], max_bytes: int) -> int:
        row_bytes = math.prod(self.shape) * _STORED.itemsize
        for stride in range(1, self._window + 1):
            rows = sum(1 + len(window_ends(length, self._window, stride)) for length in lengths)
            if rows * row_bytes <= max_bytes:
                return stride
        raise DataError(
            f"The activations need at least {rows * row_bytes / 1e9:.3g} GB, over the cap. "
            "Raise --cache-gb, or lower --token-budget or --answer-tokens."
        )

    async def _read(self, jobs: list[Job], stride: int) -> dict[str, Tensor]:
        async def windows(job: Job) -> Tensor:
            readings: list[Tensor] = []
            async with aclosing(self._generator.run(job)) as progress:
                async for steps in progress:
                    readings += [s.readings for s in steps if isinstance(s.readings, Tensor)]
                    if steps[-1].done:
                        break
            return self._windows(torch.cat(readings).flatten(1), stride)

        kept = await asyncio.gather(*map(windows, jobs))
        return {"rows": torch.cat(kept), "counts": torch.tensor([len(rows) for rows in kept])}

    def _windows(self, readings: Tensor, stride: int) -> Tensor:
        request, answer = readings[0], readings[1:]
        ends = window_ends(len(answer), self._window, stride)
        means = [answer[max(0, end - self._window) : end].mean(0) for end in ends]
        return torch.stack([request, *means]).to(_STORED)
