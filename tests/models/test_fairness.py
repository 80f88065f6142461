import pytest

from sluicegate.errors import ModelError
from sluicegate.models.engine import Engine, Job
from sluicegate.models.on_vllm.arguments import require_sound
from sluicegate.models.runner import Runner
from tests.support import tiny


def flooded(cache_bytes):
    engine = Engine(Runner(tiny.make_model("llama"), cache_bytes), frozenset(), 240)
    flood = [Job([3 + n] * 30, tenant="flood", max_tokens=40) for n in range(64)]
    for job in flood:
        engine.add(job)
    for _ in range(12):
        engine.step()
    return engine, flood


@pytest.mark.parametrize("cache_bytes", [10**7, 2 * 10**5], ids=["roomy", "full"])
def test_a_flood_neither_delays_a_newcomer_nor_is_starved_by_it(cache_bytes):
    engine, flood = flooded(cache_bytes)
    engine.add(quiet := Job([5] * 15, tenant="quiet", max_tokens=20))
    assert [[job for job, _ in engine.step()] for _ in range(2)] == [[quiet], [quiet]]
    steps = 2
    while not quiet.done:
        assert len(engine.step()) <= 240 // 12
        steps += 1
    assert steps <= 22
    while engine.busy:
        engine.step()
    alone, expected = flooded(10**7)
    while alone.busy:
        alone.step()
    assert [job.sequence.tokens for job in flood] == [job.sequence.tokens for job in expected]


@pytest.mark.parametrize(("others", "longest"), [(16, 240), (5, 240), (4, 20), (0, 20)])
def test_steps_are_short_only_beside_a_light_tenant(others, longest):
    engine = Engine(Runner(tiny.make_model("llama"), 10**7), frozenset(), 240)
    engine.add(earlier := Job([5] * 3, tenant="other", max_tokens=2))
    while not earlier.done:
        engine.step()
    tenants = ["busy"] * 16 + ["other"] * others
    jobs = [Job([3 + n] * 30, tenant=each, max_tokens=4) for n, each in enumerate(tenants)]
    for job in jobs:
        engine.add(job)
    engine.step()
    assert sum(job.sequence.computed for job in jobs) == longest


@pytest.mark.parametrize("name", ["pipeline_parallel_size", "speculative_config", "worker_cls"])
def test_vllm_settings_that_would_break_the_tap_are_refused(name):
    require_sound({"tensor_parallel_size": 2})
    with pytest.raises(ModelError, match=name):
        require_sound({name: 2})
