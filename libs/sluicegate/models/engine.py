"""Continuous batching: each step decodes every running answer and reads a piece of new prompts.

A token is scored by the pass that takes it as input, so its score comes one step after it was
sampled, and a tapped answer that ends on its limit takes one more pass. Each position is reported
once, whatever the prefix cache skips or preemption repeats.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import torch
from torch import Tensor

from sluicegate.models.blocks import Sequence
from sluicegate.models.fairness import Turns
from sluicegate.models.paging import Span
from sluicegate.models.runner import Runner, plan
from sluicegate.models.sampling import Odds, Sampler, sample
from sluicegate.models.tap import Readings, Readout, Tap, read, readings_of


class Job:
    """A prompt to continue by up to `max_tokens`, or one with a finished `answer` to score."""

    def __init__(
        self,
        prompt: list[int],
        *,
        tenant: str = "",
        answer: list[int] | None = None,
        max_tokens: int = 0,
        sampler: Sampler | None = None,
        readout: Readout | None = None,
    ) -> None:
        self.sequence = Sequence(prompt + (answer or []), tenant)
        self.limit = len(self.sequence.tokens) + max_tokens
        self.sampler = sampler or Sampler()
        self.readout = readout
        """Jobs in one batch may have different ones, so bundles can change with no pause."""
        self.prompt_tokens = len(prompt)
        self.unreported = len(prompt) - 1
        """The first position whose reading is still owed."""
        self.cached_tokens: int | None = None
        self.done = False


@dataclass(frozen=True, slots=True)
class Progress:
    """What one step did for one job."""

    readings: Readings | None
    """The tap's rows for the next positions, which start at the last prompt position."""
    token: int | None
    """A newly sampled token. It has no reading yet."""
    done: bool
    stopped: bool
    """The model ended the answer itself."""
    odds: Odds | None = None


class Engine:
    def __init__(self, runner: Runner, end_tokens: frozenset[int], step_tokens: int) -> None:
        self._runner = runner
        self._pool = runner.pool
        self._tap = Tap(runner.model)
        self._end_tokens = end_tokens
        self._turns = Turns(step_tokens)
        self._waiting: deque[Job] = deque()
        self._running: dict[Sequence, Job] = {}
        self.preemptions = 0

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def add(self, job: Job) -> None:
        """The job's limit must be within the runner's capacity."""
        if job.limit > len(job.sequence.tokens) + 1:
            self._turns.arrive(job.sequence.tenant)
        if not job.done:
            self._waiting.append(job)

    def remove(self, job: Job) -> None:
        if self._running.pop(job.sequence, None):
            self._pool.release(job.sequence)
        elif job in self._waiting:
            self._waiting.remove(job)

    @torch.inference_mode()
    def step(self) -> list[tuple[Job, Progress]]:
        spans = self._schedule()
        jobs = [self._running[span.sequence] for span in spans]
        ends = list(accumulate(span.size for span in spans))
        sampling = {
            job: end - 1
            for job, span, end in zip(jobs, spans, ends, strict=True)
            if span.end == len(job.sequence.tokens) < job.limit
        }
        rows = torch.tensor(list(sampling.values()), dtype=torch.long, device=self._runner.device)
        with self._tap.listening() as outputs:
            logits = self._runner.run(spans, logits_to_keep=rows)
        tokens = dict(zip(sampling, sample(logits, [job.sampler for job in sampling]), strict=True))
        odds = {
            job: job.sampler.odds(logits[row], tokens[job])
            for row, job in enumerate(sampling)
            if job.sampler.alternatives is not None
        }
        owed: dict[Job, range] = {}
        for job, span, end in zip(jobs, spans, ends, strict=True):
            self._pool.publish(job.sequence, span.start)
            if span.end > job.unreported:
                owed[job], job.unreported = range(end - span.end + job.unreported, end), span.end
        readings = _readings(outputs, owed)
        return [
            (job, self._advance(job, readings.get(job), tokens.get(job), odds.get(job)))
            for job in owed
        ]

    def _advance(
        self, job: Job, readings: Readings | None, token: int | None, odds: Odds | None
    ) -> Progress:
        stopped = token in self._end_tokens
        if stopped:
            token = None
        elif token is not None:
            job.sequence.tokens.append(token)
        reached = job.sequence.computed if job.readout else len(job.sequence.tokens)
        job.done = stopped or reached == job.limit
        if job.done:
            self.remove(job)
        return Progress(readings, token, job.done, stopped, odds)

    def _schedule(self) -> list[Span]:
        load = Counter(sequence.tenant for sequence in self._running)
        for sequence in list(self._running):
            while sequence in self._running and not self._pool.reserve(sequence):
                self._preempt(load)
        budget = self._turns.budget(chain(self._running, (job.sequence for job in self._waiting)))
        self._admit(load, budget)
        if not self._turns.shared(load):
            # A job starts only when those before it have budget to spare, so decoding comes first.
            return plan(self._running, budget)
        silent = [s for s, job in self._running.items() if s.computed <= job.prompt_tokens]
        spans = plan(self._turns.order(self._running, silent, load), budget)
        self._turns.served(span.sequence for span in spans)
        return spans

    def _admit(self, load: Counter[str], budget: int) -> None:
        """The tenant with the fewest jobs goes first, and takes its room from one with far more."""
        unread: Counter[str] = Counter()
        for sequence in self._running:
            unread[sequence.tenant] += sequence.unread
        while due := [job for job in self._waiting if unread[job.sequence.tenant] < budget]:
            job = min(due, key=lambda each: load[each.sequence.tenant])
            tenant = job.sequence.tenant
            while not self._start(job):
                if max(load.values(), default=0) <= load[tenant] + 1:
                    return
                self._preempt(load)
            self._waiting.remove(job)
            load[tenant] += 1
            unread[tenant] += job.sequence.unread

    def _start(self, job: Job) -> bool:
        self._pool.adopt(job.sequence, job.unreported)
        if not self._pool.reserve(job.sequence):
            self._pool.release(job.sequence)
            return False
        if job.cached_tokens is None:
            job.cached_tokens = job.sequence.computed
        self._running[job.sequence] = job
        return True

    def _preempt(self, load: Counter[str]) -> None:
        """The newest job of the tenant that has the most."""
        sequence = max(reversed(self._running), key=lambda each: load[each.tenant])
        self._waiting.appendleft(self._running.pop(sequence))
        self._pool.release(sequence)
        load -= Counter([sequence.tenant])
        self.preemptions += 1


def _readings(outputs: list[Tensor], owed: dict[Job, range]) -> dict[Job, Readings]:
    groups: defaultdict[Readout, list[Job]] = defaultdict(list)
    for job in owed:
        if job.readout:
            groups[job.readout].append(job)
    readings: dict[Job, Readings] = {}
    for readout, jobs in groups.items():
        rows = readings_of(read(outputs, readout, [row for job in jobs for row in owed[job]]))
        bounds = pairwise(accumulate((len(owed[job]) for job in jobs), initial=0))
        readings |= {job: rows[start:end] for job, (start, end) in zip(jobs, bounds, strict=True)}
    return readings
