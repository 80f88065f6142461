import pytest

from sluicegate.errors import SluicegateError
from sluicegate.runtime.config import Cooldown, hash_key, read_config
from sluicegate.runtime.settings import Settings
from tests.support.command import sluicegate

HASH = hash_key("k")
CLEAN = f"tenants:\n  a:\n    keys: [{HASH}]\n    mode: 'off'\n    cooldown: {{}}\n  '7': {{}}\n"


def read(tmp_path, content):
    (path := tmp_path / "config.yaml").write_bytes(content)
    return read_config(path)


def test_a_file_as_people_write_it_equals_a_clean_one(tmp_path):
    loose = f"# Ours\n\nTenants:\n  a:\n    Keys:\n    - {HASH.upper()}\n"
    loose += "    mode: off\n    cooldown:\n  7:\nmodels:\n"
    clean = read(tmp_path, CLEAN.encode())
    assert (clean.tenant("a").mode, clean.tenant("a").cooldown) == ("off", Cooldown())
    for encoding in ("utf-8-sig", "utf-16"):
        assert read(tmp_path, loose.replace("\n", "\r\n").encode(encoding)) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("tenants: {a: {keys: [sg-secret]}}", "never the key"),
        (f"admin_keys: [{HASH}]\ntenants: {{a: {{keys: [{HASH}]}}}}", "listed twice"),
        ("tenants: {a: {}, a: {}}", "a is given twice"),
        ("tenants: {a: {mode: shadow, Mode: enforce}}", "given twice"),
        ("tenants: {a: {strems: 1}}", "tenants.a.strems"),
        ("tenants: {a: {cooldown: 5}}", "tenants.a.cooldown"),
        ("# Nothing", "is empty"),
        ("models: {m: {}}", "either a bundle"),
        ("tenants:\n  a: [sg-secret\n", "line 3"),
        ("[" * 10_000, "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_and_no_key_is_quoted(tmp_path, content, cause):
    with pytest.raises(SluicegateError, match=cause) as raised:
        read(tmp_path, content.encode())
    assert "sg-secret" not in str(raised.value)


@pytest.mark.parametrize(("written", "on"), [("", True), ("on", True), ("off", False)])
def test_a_cooldown_can_be_switched(tmp_path, written, on):
    read(tmp_path, f"tenants:\n  a:\n    cooldown: {written}".encode())
    assert bool(Settings(config=tmp_path / "config.yaml").file.tenant("a").cooldown) == on


def test_a_new_key_comes_with_its_hash():
    _, key, _, hashed = sluicegate("key").stdout.split()
    assert (hash_key(key), len(key) > 40) == (hashed, True)
