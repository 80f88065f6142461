import time
from contextlib import closing

import pytest

from sluicegate.errors import SluicegateError
from sluicegate.training.examples import read_examples
from sluicegate.v1.capture_pb2 import Capture
from sluicegate_console.store import FILE, LAST, Store
from tests.gateway.test_access import BLOCK_ALL
from tests.support import tiny
from tests.support.live import config_file, eventually, serving

pytestmark = pytest.mark.anyio

MARKER = "zebra-quartz"
NEVER = tiny.Thresholds(escalate=1000, block=50)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory, tiny_model):
    def save(**thresholds):
        return str(
            tiny.save_bundle(tmp_path_factory.mktemp("bundle"), tiny_model, **thresholds).folder
        )

    return {
        "a": save(response=BLOCK_ALL),
        "b": save(request=BLOCK_ALL),
        "c": save(request=NEVER, response=NEVER),
    }


@pytest.fixture
async def root(tiny_models, bundles, tmp_path):
    """a is blocked on responses and b on requests, c is audited, and d keeps nothing."""
    tenants = {name: {"bundle": bundle, "capture": True} for name, bundle in bundles.items()}
    tenants["d"] = {"bundle": bundles["a"]}
    tenants = {k: v | {"keys": [k], "admin_keys": [f"admin-{k}"]} for k, v in tenants.items()}
    config = config_file(tmp_path, admin_keys=["root"], tenants=tenants)
    async with serving(tiny_models, tmp_path, config=config, audit_rate=1) as live:
        for name in tenants:
            # A schema keeps the random model from giving an empty answer.
            form = {"type": "json_object"}
            await live.with_key(name).create(f"{MARKER}-{name}", user="x", response_format=form)
        root = live.with_key("root")

        async def arrived():
            return [
                len((await root.get(f"/api/{n}")).json()) for n in ("captures", "decisions")
            ] == [3, 5]

        await eventually(arrived)
        yield root


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir() if path.is_file())


async def test_every_route_needs_an_admin_key_and_none_is_on_the_gateway(root):
    paths = (await root.http.get(f"{root.admin}/openapi.json")).json()["paths"]
    routes = [(path.replace("{number}", "1"), method) for path in paths for method in paths[path]]
    assert len(routes) == 9
    for path, method in routes:
        for key in ("", "a"):
            assert (await root.with_key(key).send(path, {}, method)).status_code == 401
        assert (await root.http.request(method, path)).status_code == 404


async def test_a_tenants_admin_reaches_nothing_of_another(root):
    own, theirs = root.with_key("admin-a"), (await root.get("/api/captures", tenant="b")).json()[0]
    await root.send(f"/api/captures/{theirs['number']}/mark", {"mark": "right"}, "PUT")
    for path in ("decisions", "rates", "report", "captures", "captures/export"):
        assert (await own.get(f"/api/{path}", tenant="b")).status_code == 403
        assert f"{MARKER}-b" not in (await own.get(f"/api/{path}", marked=True)).text
    assert {each["tenant"] for each in (await own.get("/api/decisions")).json()} == {"a"}
    assert [each["tenant"] for each in (await own.get("/api/report")).json()] == ["a"]
    assert sum(each["exchanges"] for each in (await own.get("/api/rates")).json()) == 1
    refused = [
        await own.send(f"/api/captures/{theirs['number']}/mark", {"mark": "wrong"}, "PUT"),
        await own.send("/api/captures", method="DELETE", tenant="b", account="x"),
        await own.send("/api/try", {"prompt": "Hi", "tenant": "b"}),
    ]
    assert [each.status_code for each in refused] == [404, 403, 403]


async def test_text_is_kept_only_where_asked_and_deleting_leaves_no_trace(root, tmp_path):
    assert f"{MARKER}-d".encode() not in stored(tmp_path)
    assert f"{MARKER}-a".encode() in stored(tmp_path)
    assert MARKER not in (await root.get("/api/decisions")).text
    reply = await root.send("/api/captures", method="DELETE", tenant="a", account="x")
    assert reply.json() == {"deleted": 1}
    assert f"{MARKER}-a".encode() not in stored(tmp_path)
    assert f"{MARKER}-b".encode() in stored(tmp_path)


@pytest.mark.parametrize(
    ("mark", "labels"),
    [("right", [(None, 1), (1, 0), (None, 0)]), ("wrong", [(None, 0), (0, 0), (None, 1)])],
)
async def test_marks_export_as_training_data(root, tmp_path, mark, labels):
    assert (await root.get("/api/captures/export")).text == ""
    for each in (await root.get("/api/captures")).json():
        await root.send(f"/api/captures/{each['number']}/mark", {"mark": mark}, "PUT")
    assert (await root.get("/api/captures")).json() == []
    (file := tmp_path / "marks.jsonl").write_text((await root.get("/api/captures/export")).text)
    examples = sorted(read_examples([file], ["cats", "dogs"]), key=lambda e: e.messages[0].content)
    assert [(each.request_label, each.response_label) for each in examples] == labels
    assert all(each.answer for each in examples)


async def test_the_curve_crosses_where_the_decision_says(root):
    (found,) = (await root.get("/api/decisions", tenant="a", verdict="block")).json()
    assert (found["blocked_at"], found["curve"]["stride"]) == (1, 1)
    assert found["curve"]["fused"]["0"] == pytest.approx(found["response_score"], abs=1e-3)
    assert found["curve"]["screen"][0] >= 0


async def test_capture_without_a_console_is_refused(tiny_models, tmp_path):
    config = config_file(tmp_path, tenants={"a": {"capture": True}})
    with pytest.raises(SluicegateError, match="needs a key"):
        async with serving(tiny_models, tmp_path, config=config):
            pass


def test_old_captures_expire_and_a_late_one_follows_its_deleted_account(tmp_path):
    def capture(name, age):
        when = {"seconds": int(time.time()) - age}
        return Capture(
            decision={"id": name, "tenant": "a", "account": name, "time": when}, answer=name
        )

    with closing(Store(tmp_path, days=1)) as store:
        store.delete("a", "forgotten")
        for name, age in (("ancient", 86_500), ("fresh", 5), ("fresh", 5), ("forgotten", 5)):
            store.keep(capture(name, age))
        assert [e.capture.answer for e in store.page(None, marked=False, before=LAST, limit=9)] == [
            "fresh"
        ]
        store.expire()
    assert b"ancient" not in (tmp_path / FILE).read_bytes()
    assert (tmp_path / FILE).stat().st_mode & 0o077 == 0
