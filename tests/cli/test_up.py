"""How `sluicegate up` starts. The fault runs cover how it serves and stops."""

import pytest

from tests.support.command import sluicegate
from tests.support.stack import environment, up


def test_a_service_that_cannot_start_stops_everything_and_says_why(tiny_bundle, tmp_path):
    (tmp_path / "state").write_text("a file, where a folder is wanted")
    flags = ("--port", 0, "--bundle", tiny_bundle.folder, "--state-dir", tmp_path / "state")
    log = sluicegate("up", *flags, status=1).stderr
    assert "Cannot open the outbox" in log
    assert "fusion could not start" in log


@pytest.mark.parametrize(
    ("flags", "settings", "cause"),
    [
        (["--lane"], {}, "--kafka"),
        ([], {"kafka_sasl": "scram-sha-512"}, "SLUICEGATE_KAFKA_PASSWORD"),
        ([], {"trusted_proxies": "the proxy"}, "SLUICEGATE_TRUSTED_PROXIES"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(flags, settings, cause):
    assert cause in sluicegate("up", *flags, env=environment(**settings), status=1).stderr


@pytest.mark.anyio
async def test_off_serves_with_no_review_and_no_decisions(tiny_bundle, tiny_server, tmp_path):
    async with up(tiny_bundle.folder, tmp_path / "off", "--mode", "off") as stack:
        assert (await stack.live.stream("Hi")).text == (await tiny_server.stream("Hi")).text
        assert set(stack.pids) == {"gateway", "fusion", "probe", "generation"}
    assert not (tmp_path / "off").exists()
