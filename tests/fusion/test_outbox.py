import asyncio
import sqlite3
from contextlib import closing

import pytest

from sluicegate.errors import SluicegateError
from sluicegate.v1.decision_pb2 import VERDICT_ALLOW, VERDICT_ERROR, Decision
from sluicegate_fusion.log import FILE, read_decisions
from sluicegate_fusion.outbox import Outbox

pytestmark = pytest.mark.anyio


async def test_a_restart_turns_open_rows_into_one_error_each(tmp_path):
    outbox = Outbox(tmp_path, 100)
    for name in ("decided", "open", "withdrawn"):
        await outbox.admit(Decision(id=name, verdict=VERDICT_ERROR))
    await outbox.decide(Decision(id="decided", verdict=VERDICT_ALLOW))
    await outbox.withdraw(Decision(id="withdrawn"))
    await outbox.close()
    for _ in range(2):
        await Outbox(tmp_path, 100).close()
    logged = [(each.id, each.verdict) for each in read_decisions(tmp_path)]
    assert logged == [("decided", VERDICT_ALLOW), ("open", VERDICT_ERROR)]


async def test_the_newest_decisions_are_retained_in_order(tmp_path):
    outbox = Outbox(tmp_path, 2100)
    await asyncio.gather(*(outbox.decide(Decision(id=str(n))) for n in range(2500)))
    assert [int(each.id) for each in read_decisions(tmp_path)] == list(range(400, 2500))
    await outbox.close()


async def test_a_follower_sees_later_decisions(tmp_path):
    outbox, follower = Outbox(tmp_path, 100), read_decisions(tmp_path, follow=True)
    for name in "ab":
        await outbox.decide(Decision(id=name))
        assert next(follower).id == name
    await outbox.close()


async def test_two_servers_cannot_share_a_state_folder(tmp_path):
    outbox = Outbox(tmp_path, 100)
    with pytest.raises(SluicegateError, match="Another server"):
        Outbox(tmp_path, 100)
    await outbox.close()


@pytest.mark.parametrize("use", [lambda d: Outbox(d, 1), lambda d: list(read_decisions(d))])
async def test_a_newer_or_damaged_file_is_refused_by_name(tmp_path, use):
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SluicegateError, match="version 99"):
        use(tmp_path)
    (tmp_path / FILE).write_text("not a database" * 100)
    with pytest.raises(SluicegateError, match=FILE):
        use(tmp_path)
