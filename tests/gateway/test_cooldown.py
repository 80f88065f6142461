import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.errors import WaitError
from sluicegate.runtime.config import Config
from sluicegate.v1.decision_pb2 import Decision
from sluicegate_gateway.cooldown import Cooldowns
from sluicegate_gateway.guardrail import PATH
from tests.gateway.test_access import BLOCK_ALL
from tests.support import tiny
from tests.support.kafka import Topics
from tests.support.live import config_file, connected, eventually, serving
from tests.support.stack import started, up

RULE = {"blocks": 3, "within": 100, "pause": 250}


def block(age, **fields):
    own = {"tenant": "a", "account": "x", "source": "SOURCE_LIVE", "action": "ACTION_BLOCKED"}
    return Decision(id=str(age), time={"seconds": int(time.time()) - age}, **own | fields)


def paused(decisions):
    cooldowns = Cooldowns(Config(tenants={"a": {"cooldown": RULE}, "b": {"cooldown": RULE}}))
    cooldowns.take(decisions)
    try:
        cooldowns.require_free("a", "x")
    except WaitError:
        return True
    return False


@given(st.lists(st.integers(0, 12).map(lambda n: 30 * n + 5), max_size=10))
def test_a_pause_depends_on_neither_order_nor_repeats(ages):
    events, ordered = {age: block(age) for age in ages}, sorted(set(ages))
    runs = zip(ordered, ordered[2:], strict=False)
    expected = any(oldest - newest <= 100 and newest < 250 for newest, oldest in runs)
    assert paused([events[age] for age in ages]) == expected


@pytest.mark.parametrize(
    "other",
    [{"tenant": "b"}, {"account": "y"}, {"action": "ACTION_NONE"}, {"source": "SOURCE_SUBMITTED"}],
)
def test_only_the_accounts_own_enforced_blocks_count(other):
    assert paused([block(1), block(2), block(3)])
    assert not paused([block(1), block(2), block(3, **other)])


@pytest.mark.anyio
async def test_it_outlasts_a_restart_and_spares_other_accounts(tiny_models, tiny_model, tmp_path):
    bundle = str(tiny.save_bundle(tmp_path / "bundle", tiny_model, request=BLOCK_ALL).folder)
    config = config_file(tmp_path, tenants={"default": {"bundle": bundle, "cooldown": RULE}})

    async def refused():
        return (reply := await live.post("Hi", user="x")).status_code == 429 and reply

    async with serving(tiny_models, tmp_path, config=config) as live:
        await live.create("Hi", user="x", n=3)
    async with serving(tiny_models, tmp_path, config=config) as live:
        reply = await eventually(refused)
        assert reply.json()["error"]["code"] == "account_paused"
        assert 200 < int(reply.headers["retry-after"]) <= 250
        assert (await live.post("Hi", user="y")).status_code == 200


@pytest.mark.anyio
async def test_it_holds_on_a_gateway_that_saw_none_of_the_blocks(tiny_model, broker, tmp_path):
    """The second gateway also serves the first's model, and the console gets the captures."""
    bundle = tiny.save_bundle(tmp_path / "bundle", tiny_model, request=BLOCK_ALL).folder
    tenants = {"default": {"cooldown": RULE, "capture": True}}
    config = config_file(tmp_path, admin_keys=["root"], tenants=tenants)
    shared = {"config": config, "admin_port": 0, **Topics(broker).names}
    async with up(bundle, tmp_path, **shared) as first:
        fusion = psutil.Process(first.pids["gateway"]).environ()["SLUICEGATE_FUSION_ADDRESS"]
        (folder := tmp_path / "second").mkdir()
        shared["config"] = config_file(
            folder, tenants=tenants, models={"far": {"fusion": [fusion]}}
        )
        flags = ("service", "gateway", "--port", 0, "--bundle", bundle, "--state-dir", folder)
        async with started(*flags, **shared) as second:
            port = int((await second.logged(r"Serving on http://127.0.0.1:(\d+)"))[1])
            async with connected(port, "far", folder) as other:
                assert (await other.stream("Hi", user="y")).reason == "content_filter"
                for _ in range(3):
                    await first.live.create("Hi", user="x")

                async def refused():
                    body = {
                        "input_type": "request",
                        "request_data": {"user_api_key_end_user_id": "x"},
                    }
                    return "paused" in (await other.send(PATH, body)).text

                await eventually(refused)
                assert (await other.post("Hi", user="x")).status_code == 429
        first.live.admin = (await first.logged(r"console is at (http://[\d.:]+)"))[1]
        admin = first.live.with_key("root")

        async def complete():
            return [
                len((await admin.get(f"/api/{each}")).json()) for each in ("captures", "decisions")
            ] == [4, 4]

        await eventually(complete)
        assert (await admin.send("/api/try", {"prompt": "Hi"})).json()["blocked"]
