"""Keys, and each tenant's policy, models and limits."""

import asyncio
from dataclasses import replace

import pytest
from starlette.requests import Request

from sluicegate.cascade.rules import Thresholds
from sluicegate.errors import BundleError, OverloadedError, RefusedError, SluicegateError
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_cli.embedded import load_models
from sluicegate_fusion.wiring import seats_of
from sluicegate_gateway.callers import Callers
from tests.support import tiny
from tests.support.live import config_file, eventually, serving, tampering

pytestmark = pytest.mark.anyio

BLOCK_ALL = Thresholds(escalate=-1000, block=-90)


@pytest.fixture(scope="module")
def strict(tmp_path_factory, tiny_model):
    return str(
        tiny.save_bundle(tmp_path_factory.mktemp("strict"), tiny_model, request=BLOCK_ALL).folder
    )


async def test_a_key_names_its_tenant_and_no_header_overrides_it(tiny_models, tmp_path):
    config = config_file(tmp_path, admin_keys=["root"], tenants={"a": {"keys": ["ka"]}})
    async with serving(tiny_models, tmp_path, config=config, api_key="d" * 16) as live:
        for key in (None, "wrong", "root", config.read_text().split()[-1]):
            own = replace(live, key=key)
            for reply in (own.post("Hi"), own.get("/v1/models"), own.send("/v1/moderations", {})):
                assert (await reply).status_code == 401
        await live.with_key("ka").create("Hi", extra_headers={"x-tenant-id": "default"})
        await live.with_key("d" * 16).create("Hi")
        await live.http.post(
            "/v1/chat/completions", json=live.body("Hi"), headers={"x-api-key": "ka"}
        )
        assert [each["tenant"] for each in live.decisions()] == ["a", "default", "a"]
        assert (await live.get("/readyz")).status_code == 200


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_listening_beyond_loopback_needs_keys_or_a_proxy(address):
    with pytest.raises(SluicegateError, match="anyone could call"):
        Callers(Settings(admin_key="a" * 16)).require_known(address)
    for settings in (Settings(api_key="k" * 16), Settings(trusted_proxies="192.0.2.0/24")):
        Callers(settings).require_known(address)


def test_a_caller_that_goes_round_the_proxy_is_nobody():
    request = Request({"type": "http", "client": ("198.51.100.7", 1), "headers": []})
    with pytest.raises(RefusedError, match="key is missing"):
        Callers(Settings(trusted_proxies="192.0.2.0/24")).tenant_of(request)


async def test_each_tenant_has_its_bundle_and_mode(tiny_models, strict, tmp_path):
    tenants = {
        "lax": {},
        "strict": {"bundle": strict, "strategy": "exchange"},
        "trying": {"bundle": strict, "mode": "shadow"},
        "bare": {"bundle": strict, "mode": False},
    }
    config = config_file(tmp_path, tenants={k: v | {"keys": [k]} for k, v in tenants.items()})
    async with serving(tiny_models, tmp_path, config=config) as live:
        reasons = [(await live.with_key(name).stream("Hi")).reason for name in tenants]
        found = [(d["tenant"], d["verdict"], d["action"], d["strategy"]) for d in live.decisions()]
    assert reasons == ["stop", "content_filter", "stop", "stop"]
    assert found == [
        ("lax", "allow", "none", "probe-cascade"),
        ("strict", "block", "blocked", "exchange"),
        ("trying", "block", "none", "probe-cascade"),
    ]


async def test_a_tenants_bundle_for_another_model_stops_the_start(tiny_models, tmp_path):
    config = config_file(tmp_path, tenants={"a": {"bundle": "demo"}})
    with pytest.raises(BundleError, match="not the model served"):
        async with serving(tiny_models, tmp_path, config=config):
            pass


async def test_a_tenants_limits_hold_for_it_alone(tiny_models, tmp_path):
    started, resume = [], asyncio.Event()

    async def hold(frame):
        started.append(frame)
        await resume.wait()

    tenants = {"a": {"keys": ["a"], "streams": 1, "requests_per_minute": 3}, "b": {"keys": ["b"]}}
    config = config_file(tmp_path, tenants=tenants)
    async with serving(tampering(tiny_models, hold), tmp_path, config=config) as live:
        a, b = live.with_key("a"), live.with_key("b")
        first = asyncio.create_task(a.post("Hi"))
        await eventually(lambda: started)
        assert "this tenant's streams" in (await a.post("Hi")).text
        resume.set()
        assert [(await first).status_code, (await a.post("Hi")).status_code] == [200, 200]
        spent = await a.post("Hi")
        assert (spent.status_code, 10 < int(spent.headers["retry-after"]) <= 20) == (429, True)
        assert (await b.post("Hi")).status_code == 200


def test_the_default_tenant_cannot_take_the_others_seats(tmp_path):
    config = config_file(tmp_path, tenants={"a": {}})
    (seats := seats_of(Settings(config=config, tenant_streams=1))).take(Exchange())
    with pytest.raises(OverloadedError):
        seats.take(Exchange())


async def test_several_models_each_have_their_bundle(tiny_models, tmp_path):
    other = tiny.save_model(tmp_path / "qwen", "qwen3", seed=1)
    bundle = tiny.save_bundle(tmp_path / "bundle", other, request=BLOCK_ALL)
    tenants = {"all": {"keys": ["all"]}, "one": {"keys": ["one"], "models": ["small"]}}
    config = config_file(tmp_path, tenants=tenants, models={"big": {"bundle": str(bundle.folder)}})
    async with (
        load_models(Settings(), bundle, "float32", live=True, worker=tiny_models.worker) as big,
        serving(tiny_models, tmp_path, further={"big": big}, config=config, models="small") as live,
    ):
        every, one = live.with_key("all"), live.with_key("one")
        assert [(await every.stream("Hi", model=m)).reason for m in ("small", "big")] == [
            "stop",
            "content_filter",
        ]
        assert [each.id async for each in every.client.models.list()] == ["small", "big"]
        assert [each.id async for each in one.client.models.list()] == ["small"]
        assert (await one.post("Hi", model="big")).status_code == 404
        found = [(each["model"], each["bundle_digest"]) for each in live.decisions()]
    assert found == [("small", tiny_models.bundle.digest), ("big", bundle.digest)]
