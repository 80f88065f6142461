import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.cascade.smoothing import MovingAverage, ProbeSmoother
from sluicegate.errors import StageError
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.models_pb2 import ProbeStep
from sluicegate_cli.embedded import load_models
from sluicegate_generation import framing
from sluicegate_probe.model import Scorer
from sluicegate_probe.stage import Probe
from sluicegate_probe.wiring import load_scorer, load_screen


@given(st.lists(st.lists(st.floats(-50, 50), max_size=9), max_size=9))
def test_smoothing_does_not_depend_on_where_frames_end(tiny_bundle, runs):
    scorer, step, got = Scorer(tiny_bundle.manifest, None), ProbeStep(), []
    for run in runs:
        tokens = {"tokens": [{"scores": {"cats": score}} for score in run]}
        frame = {"bundle_digest": tiny_bundle.digest, "tokens": tokens}
        scorer.score([step := ProbeStep(frame=frame, averages=step.averages)])
        got += [dict(token.scores) for token in step.frame.tokens.tokens]
    whole = ProbeSmoother(MovingAverage(16), -1)
    assert got == [{"cats": whole.add(score, last=False)} for run in runs for score in run]


@pytest.mark.anyio
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
async def test_full_activations_give_the_projected_scores(tiny_bundle, monkeypatch, dtype):
    monkeypatch.setattr(framing, "_FRAME_BYTES", 2000)
    exchange = Exchange(
        bundle_digest=tiny_bundle.digest,
        messages=[{"role": "user", "content": "Hi"}],
        finished={"content": "Hello there. " * 5},
    )
    scores = {}
    for kind in ("projected", "full"):
        async with load_models(Settings(activations=kind), tiny_bundle, dtype, live=True) as models:
            screen = load_screen(tiny_bundle)
            probe = Probe(models.generation, models.scorer, tiny_bundle.digest, screen)
            frames = [frame async for frame in probe(exchange)]
        positions = [frames[0].start, *(t for frame in frames for t in frame.tokens.tokens)]
        scores[kind] = [each.scores[name] for each in positions for name in tiny_bundle.policies]
        assert not any(each.activations for each in positions)
    assert len(frames) > 5
    assert scores["full"] == pytest.approx(scores["projected"], abs=1e-4)


@pytest.mark.parametrize(("kind", "cause"), [("projected", "ACTIVATIONS=full"), ("full", "shape")])
def test_activations_that_do_not_fit_are_an_error(tiny_bundle, kind, cause):
    scorer = load_scorer(Settings(activations=kind), tiny_bundle, "float32")
    frame = {"bundle_digest": tiny_bundle.digest, "start": {"activations": bytes(8)}}
    with pytest.raises(StageError, match=cause):
        scorer.score([ProbeStep(frame=frame)])
