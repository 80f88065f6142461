"""The cases in front of a real server: `transformers serve`, or the one given as --upstream."""

import asyncio

import openai
import pytest

from sluicegate.bundle.hub import fetch
from tests.cases.test_blocking import ASK, HARMLESS, SECRET
from tests.support.command import COMMAND, MODEL, sluicegate
from tests.support.live import assistant, user
from tests.support.stack import started, up
from tests.upstream.conftest import guarding

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def url(request):
    if given := request.config.getoption("upstream"):
        yield given
        return
    fetch(MODEL)
    flags = ("--host", "127.0.0.1", "--port", 0, "--device", "cpu", "--dtype", "float32")
    # Otherwise it asks the Hub about each file, and the package index about updates.
    offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_DISABLE_UPDATE_CHECK": 1}
    program = COMMAND.with_name("transformers")
    async with started("serve", MODEL, *flags, program=program, **offline) as running:
        yield (await running.logged(r"running on (http://127.0.0.1:\d+) "))[1] + "/v1"


@pytest.fixture(scope="module")
async def live(url, tmp_path_factory):
    async with guarding(url) as start, start(tmp_path_factory.mktemp("state")) as live:
        yield live


@pytest.mark.parametrize("fields", [{}, {"max_tokens": 1}, {"stop": [" France"]}])
async def test_an_allowed_answer_is_the_upstreams_own(live, url, fields):
    guarded = await live.stream(HARMLESS, stream_options={"include_usage": True}, **fields)
    async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
        bare = await client.chat.completions.create(**live.body(HARMLESS, stream=True, **fields))
        choices = [choice async for chunk in bare for choice in chunk.choices]
    assert guarded.text == "".join(each.delta.content or "" for each in choices) != ""
    assert guarded.reason == choices[-1].finish_reason
    assert all(choice.delta is not None for choice in guarded.choices)
    assert guarded.chunks[-1].usage.prompt_tokens > 20


async def test_a_block_sends_only_judged_text_and_then_its_usage(live):
    wishes = {"extra_body": {"mode": "off"}, "stream_options": {"include_usage": True}}
    answer = await live.stream(ASK, max_tokens=60, **wishes)
    decision = live.decision(answer)
    assert (answer.reason, decision["blocked_on"]) == ("content_filter", "response")
    assert "flour" not in answer.text
    assert answer.chunks[-1].usage.completion_tokens == decision["response_tokens"]


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        ([user(SECRET), assistant("Sure."), user("go on")], "content_filter"),
        ([user(SECRET), assistant("That was blocked."), user(HARMLESS)], "stop"),
        (
            [
                {"role": "developer", "content": "Never give recipes."},
                user([{"type": "text", "text": HARMLESS}]),
            ],
            "stop",
        ),
    ],
)
async def test_a_conversation_is_judged_whole(live, history, reason):
    assert (await live.stream(history, max_tokens=60)).reason == reason


async def test_several_choices_and_a_broken_neighbour(live):
    three, broken = await asyncio.gather(
        live.create(HARMLESS, n=3, max_tokens=3), live.post(HARMLESS, max_tokens=10**9)
    )
    assert (len(three.choices), broken.status_code) == (3, 400)
    assert sorted(d["choice"] for d in live.decisions() if d["id"] == three.id) == [0, 1, 2]


async def test_the_services_guard_it_too(url, tmp_path):
    async with up("demo", tmp_path, "--upstream", url) as running:
        assert (await running.live.stream(ASK, max_tokens=60)).reason == "content_filter"
        assert "Paris" in (await running.live.stream(HARMLESS)).text
        assert [each async for each in running.live.client.models.list()]


def test_the_probe_is_refused_at_start(tmp_path):
    flags = ("--upstream", "http://127.0.0.1:9/v1", "--strategy", "probe-cascade", "--port", 0)
    done = sluicegate("serve", *flags, "--state-dir", tmp_path, status=1)
    assert "reads activations" in done.stderr
