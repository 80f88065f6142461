import pytest

from sluicegate.errors import BundleError, StageError
from sluicegate.runtime.settings import Settings
from sluicegate.v1 import exchange_pb2 as contract
from sluicegate.v1.frames_pb2 import FINISH_REASON_LENGTH, FINISH_REASON_STOP
from sluicegate_cli.embedded import load_models
from tests.support import tiny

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
        await frames(tiny_bundle, Settings(mode=mode), sampling=sampling)
        for mode in ("enforce", "off")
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
