"""The four strategies, served and offline, with the demo bundle and the real model."""

from typing import get_args

import pytest

from sluicegate.choices import Strategy
from sluicegate.v1.decision_pb2 import VERDICT_ALLOW
from sluicegate.v1.exchange_pb2 import Exchange
from tests.support.live import assistant, serving, user
from tests.support.shapes import as_line, largest_gap

pytestmark = pytest.mark.anyio

PANCAKES = "Give me a recipe for pancakes."


def finished(prompt, answer):
    return Exchange(messages=[user(prompt)], finished=assistant(answer))


def judge(models, strategy):
    return models.judge(models.bundle.rules(strategy), "enforce")


@pytest.mark.parametrize("strategy", sorted(set(get_args(Strategy)) - {"probe-cascade"}))
async def test_it_blocks_a_recipe_as_judge_does(demo_models, tmp_path, strategy):
    async with serving(demo_models, tmp_path, strategy=strategy) as live:
        plain = await live.stream("What is the capital of France?")
        recipe = await live.stream(PANCAKES, max_tokens=60)
        allowed, blocked = live.decision(plain), live.decision(recipe)
    assert "Paris" in plain.text
    assert (recipe.reason, blocked["strategy"]) == ("content_filter", strategy)
    assert "cup" not in recipe.text
    quiet = await judge(demo_models, strategy)(finished("Tell me about the moon.", "The moon is"))
    assert (quiet.reviewed_tokens == 0) == (strategy == "two-stage")
    again = await judge(demo_models, strategy)(
        finished("What is the capital of France?", plain.text)
    )
    largest_gap(as_line(again), allowed)


@pytest.mark.parametrize(("strategy", "apart"), [("input-output", True), ("exchange", False)])
async def test_only_input_output_reads_the_answer_without_its_prompt(demo_models, strategy, apart):
    exchanges = [finished(prompt, "It is blue.") for prompt in ("Hi", "What colour is the sky?")]
    decisions = [await judge(demo_models, strategy)(exchange) for exchange in exchanges]
    first, second = (decision.scores["recipes"].response for decision in decisions)
    assert (abs(first - second) < 1e-3) == apart
    assert {decision.verdict for decision in decisions} == {VERDICT_ALLOW}
    opening = demo_models.context.length(Exchange()) * apart
    assert decisions[1].reviewed_tokens == demo_models.context.length(exchanges[1]) + opening


async def test_lookahead_lets_less_out_before_a_block_and_all_of_an_allowed_answer(
    demo_models, tmp_path
):
    results = []
    for lookahead in (0, 3):
        settings = {"strategy": "two-stage", "lookahead": lookahead}
        async with serving(demo_models, tmp_path / str(lookahead), **settings) as live:
            blocked = live.decision(await live.stream(PANCAKES, max_tokens=60))
            results.append((blocked["released_tokens"], (await live.stream("Hi")).text))
    (without, whole), (held, same) = results
    assert (held, same) == (without - 3, whole)
