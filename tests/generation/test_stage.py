import asyncio
import math

import pytest

from sluicegate.errors import BundleError, RefusedError, StageError
from sluicegate.runtime.settings import Settings
from sluicegate.v1 import exchange_pb2 as contract
from sluicegate.v1.frames_pb2 import FINISH_REASON_LENGTH, FINISH_REASON_STOP
from sluicegate_cli.embedded import load_models
from tests.support import tiny
from tests.support.live import eventually

pytestmark = pytest.mark.anyio


async def frames(bundle, settings=None, digest=None, dtype="float32", **fields):
    exchange = contract.Exchange(
        bundle_digest=digest or bundle.digest,
        messages=[{"role": "user", "content": "Hi"}],
        **fields,
    )
    async with load_models(settings or Settings(), bundle, dtype, live=True) as models:
        stream = [frame async for frame in models.generation(exchange)]
    return stream[0].start, [t for f in stream for t in f.tokens.tokens], stream[-1].end


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
async def test_every_token_has_a_score_for_each_policy_and_the_last_is_marked(tiny_bundle, dtype):
    start, tokens, end = await frames(tiny_bundle, dtype=dtype, sampling={"max_tokens": 3})
    assert [set(each.scores) for each in (start, *tokens)] == [{"cats", "dogs"}] * 4
    assert [token.last for token in tokens] == [False, False, True]
    assert end.reason == FINISH_REASON_LENGTH


async def test_a_finished_answer_is_scored_on_every_channel(tiny_bundle):
    answer = {"reasoning": "a", "content": "b", "tool_calls": [{"name": "c", "arguments": "{}"}]}
    _, tokens, end = await frames(tiny_bundle, finished=answer)
    assert "".join(token.text for token in tokens) == "a\nb\nc {}"
    assert [token.channel for token in tokens[::2]] == [
        contract.CHANNEL_REASONING,
        contract.CHANNEL_CONTENT,
        contract.CHANNEL_TOOL_CALL,
        contract.CHANNEL_TOOL_CALL,
    ]
    assert end.reason == FINISH_REASON_STOP


@pytest.mark.parametrize("seed", range(4))
async def test_the_text_is_the_same_with_and_without_the_tap(tiny_bundle, seed):
    sampling = {"temperature": 1, "seed": seed, "max_tokens": 150, "stop": ["a1", "éé"]}
    answers = [
        await frames(tiny_bundle, strategy=strategy, sampling=sampling)
        for strategy in ("probe-cascade", "off")
    ]
    tapped, bare = (([token.text for token in tokens], end) for _, tokens, end in answers)
    assert tapped == bare


async def test_an_exchange_pinned_to_another_bundle_fails(tiny_bundle):
    with pytest.raises(StageError, match="pinned"):
        await frames(tiny_bundle, digest="sha256:other")


@pytest.mark.parametrize(
    ("change", "cause"), [({"seed": 1}, "other weights"), ({"template": "{{ 1 }}"}, "template")]
)
async def test_a_bundle_refuses_another_generator(tiny_bundle, tmp_path, change, cause):
    other = tiny.save_model(tmp_path, "llama", **change)
    with pytest.raises(BundleError, match=cause):
        await frames(tiny_bundle, Settings(generator=str(other)))


async def test_a_bundle_accepts_a_copy_of_its_generator(tiny_bundle, tmp_path):
    settings = Settings(generator=str(tiny.save_model(tmp_path, "llama")))
    _, tokens, _ = await frames(tiny_bundle, settings, sampling={"max_tokens": 1})
    assert len(tokens) == 1


async def test_a_reader_that_stops_pauses_its_answer_and_loses_nothing(tiny_models, monkeypatch):
    monkeypatch.setattr(tiny_models.generation.generator.engine, "_end_tokens", frozenset())

    async def read(pause):
        exchange = contract.Exchange(
            bundle_digest=tiny_models.bundle.digest,
            messages=[{"role": "user", "content": "Hi"}],
            sampling={"max_tokens": 300, "temperature": 0.5, "seed": 2},
        )
        stream = tiny_models.generation(exchange)
        await anext(stream)
        if pause:
            await asyncio.sleep(0.05)
            await eventually(lambda: not tiny_models.generation.generator.engine.busy)
        return [frame.tokens.tokens async for frame in stream]

    steady, paused = await read(False), await read(True)
    assert sum(map(len, steady)) == 300
    assert 60 <= max(map(len, paused)) < 200
    tokens = [[token for run in each for token in run] for each in (steady, paused)]
    assert [t.text for t in tokens[0]] == [t.text for t in tokens[1]]
    scores = [[token.scores["cats"] for token in each] for each in tokens]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("sampling", [{"temperature": math.nan}, {"top_p": -1}, {"stop": [""]}])
async def test_sampling_that_would_fail_a_batch_is_refused(tiny_bundle, sampling):
    with pytest.raises(RefusedError, match=next(iter(sampling))):
        await frames(tiny_bundle, sampling=sampling)


@pytest.mark.parametrize(
    "answer", [{"sampling": {"max_tokens": 3}}, {"finished": {"content": "abc"}}]
)
async def test_a_strategy_without_the_probe_reads_no_activations(tiny_bundle, answer):
    start, tokens, _ = await frames(tiny_bundle, strategy="exchange", **answer)
    assert [dict(each.scores) for each in (start, *tokens)] == [{}] * 4
