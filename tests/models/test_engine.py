import copy
import random

import pytest
import torch

from sluicegate.bundle.store import open_bundle
from sluicegate.errors import ModelError
from sluicegate.models.engine import Engine, Job
from sluicegate.models.loading import decoder_layers
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.runner import Runner
from sluicegate.models.sampling import Sampler
from tests.support import tiny

TOKEN_BYTES = tiny.LAYERS * 2 * 16 * 4


class Bench:
    """An engine beside an untouched copy of its model."""

    def __init__(self, model, cache_bytes=10**6, step_tokens=24, tapped=True, device="cpu"):
        self.plain = copy.deepcopy(model)
        shape = (len(decoder_layers(model)), model.config.hidden_size, 2)
        self.weight, self.bias = torch.randn(shape) / shape[1], torch.randn(2)
        self.runner = Runner(model.to(device), cache_bytes)
        self.readout = Projection(self.weight.to(device), self.bias.to(device)) if tapped else None
        self.engine = Engine(self.runner, frozenset(), step_tokens)

    def run(self, jobs):
        """Jobs arrive a step apart, so that prefill and decoding share batches."""
        arriving, readings = list(jobs), {job: [] for job in jobs}
        for job in jobs:
            job.readout = job.readout or self.readout
        while arriving or self.engine.busy:
            if arriving:
                self.engine.add(arriving.pop(0))
            for job, progress in self.engine.step():
                rows = progress.readings
                readings[job].append(torch.tensor(rows) if isinstance(rows, list) else rows)
        return readings

    @torch.no_grad()
    def plain_pass(self, tokens):
        states = []
        hooks = [
            layer.register_forward_hook(lambda _, __, out: states.append(out[0]))
            for layer in decoder_layers(self.plain)
        ]
        logits = self.plain(torch.tensor([tokens]), use_cache=False).logits[0]
        for hook in hooks:
            hook.remove()
        return torch.einsum("lth,lhc->tc", torch.stack(states), self.weight) + self.bias, logits

    def check(self, prompts, max_tokens=12):
        jobs = [Job(prompt, max_tokens=max_tokens) for prompt in prompts]
        readings, worst = self.run(jobs), 0
        for job, prompt in zip(jobs, prompts, strict=True):
            scores, logits = self.plain_pass(job.sequence.tokens)
            first = len(prompt) - 1
            assert job.sequence.tokens[len(prompt) :] == logits[first:-1].argmax(-1).tolist()
            assert torch.cat(readings[job]).shape == (max_tokens + 1, 2)
            worst = max(worst, float((torch.cat(readings[job]) - scores[first:]).abs().max()))
        assert worst < 1e-3
        return jobs


def prompts(*lengths):
    draws = random.Random(0)
    return [[draws.randrange(2, 258) for _ in range(length)] for length in lengths]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("step_tokens", [24, 150])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_tap_and_the_tokens_match_a_plain_pass_in_mixed_batches(family, step_tokens, device):
    bench = Bench(tiny.make_model(family), step_tokens=step_tokens, device=device)
    bench.check(prompts(1, 7, 40, 300, 8, 17))


def test_the_tap_matches_on_the_real_model():
    identity = open_bundle("demo").manifest.generator
    model = Pretrained.load_same(identity, None, tiny.CPU, "float32").model
    Bench(model, cache_bytes=10**8, step_tokens=32).check(prompts(5, 70, 19), max_tokens=6)


def test_each_position_is_scored_once_under_preemption():
    bench = Bench(tiny.make_model("llama"), cache_bytes=80 * TOKEN_BYTES)
    bench.check(prompts(20, 9, 14, 30, 3), max_tokens=40)
    assert bench.engine.preemptions > 0
    assert bench.runner.pool.available == bench.runner.pool.size


def test_a_cached_prefix_gives_the_same_scores():
    bench = Bench(tiny.make_model("llama"))
    jobs = [bench.check(prompts(32))[0] for _ in range(2)]
    assert [job.cached_tokens for job in jobs] == [0, 24]


def test_jobs_in_one_batch_each_get_their_own_bundles_scores():
    bench, (prompt,) = Bench(tiny.make_model("llama"), tapped=False), prompts(9)
    readouts = [Projection(bench.weight * n, bench.bias * n) for n in (1, -2)]
    jobs = [Job(prompt, max_tokens=8, readout=readout) for readout in (*readouts, None)]
    first, second, untapped = bench.run(jobs).values()
    torch.testing.assert_close(torch.cat(second), -2 * torch.cat(first), atol=1e-4, rtol=0)
    assert set(untapped) == {None}


def test_tenants_share_no_cached_prefix():
    bench = Bench(tiny.make_model("llama"))
    jobs = [Job(prompts(33)[0], tenant=tenant, max_tokens=1) for tenant in "aba"]
    for job in jobs:
        bench.run([job])
    assert [job.cached_tokens for job in jobs] == [0, 0, 32]


def test_a_finished_answer_scores_as_it_did_while_it_was_generated():
    bench, (prompt,) = Bench(tiny.make_model("llama")), prompts(11)
    live = Job(prompt, max_tokens=30, sampler=Sampler(1, seed=1))
    generated = torch.cat(bench.run([live])[live])
    again = Job(prompt, answer=live.sequence.tokens[11:])
    torch.testing.assert_close(torch.cat(bench.run([again])[again]), generated, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("tapped", "passes"), [(True, 6), (False, 5)])
def test_scoring_costs_one_more_pass_an_answer(tapped, passes):
    bench, calls = Bench(tiny.make_model("llama"), tapped=tapped), []
    bench.runner.model.register_forward_hook(lambda *_: calls.append(1))
    bench.run([Job(prompts(9)[0], max_tokens=5)])
    assert len(calls) == passes


def test_a_seed_gives_the_same_answer_alone_and_in_a_batch():
    bench, (prompt, other) = Bench(tiny.make_model("llama")), prompts(9, 30)
    alone, batched, reseeded = (
        Job(prompt, max_tokens=20, sampler=Sampler(1, 0.9, seed)) for seed in (7, 7, -7)
    )
    bench.run([alone])
    bench.run([Job(other, max_tokens=20, sampler=Sampler(1)), batched, reseeded])
    assert alone.sequence.tokens == batched.sequence.tokens != reseeded.sequence.tokens


def test_removing_a_job_frees_its_blocks():
    bench = Bench(tiny.make_model("llama"))
    jobs = [Job(prompt, max_tokens=99) for prompt in prompts(50, 50)]
    for job in jobs:
        bench.engine.add(job)
    bench.engine.step()
    for job in jobs:
        bench.engine.remove(job)
    assert not bench.engine.busy
    assert bench.runner.pool.available == bench.runner.pool.size


def test_what_an_earlier_job_left_in_the_cache_cannot_reach_a_later_one():
    bench = Bench(tiny.make_model("llama"))
    with torch.inference_mode():
        for pair in bench.runner._pages.values():
            for page in pair:
                page.fill_(torch.nan)
    bench.check(prompts(3, 21))


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}),
        ("gpt_oss", {"num_local_experts": 4}),
        ("bloom", {}),
    ],
)
def test_a_model_that_the_engine_would_get_wrong_is_refused(family, overrides):
    with pytest.raises(ModelError, match=family):
        Runner(tiny.make_model(family, **overrides), 10**6)
