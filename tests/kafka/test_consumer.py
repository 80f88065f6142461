import asyncio
from collections import Counter

import pytest

from sluicegate.runtime.kafka.consumer import GroupConsumer
from sluicegate.runtime.kafka.topics import create_topics, name_of
from sluicegate.runtime.lifecycle import background
from tests.support.kafka import Topics
from tests.support.live import eventually


@pytest.mark.anyio
@pytest.mark.parametrize("trouble", ["raises", "hangs"])
async def test_no_offset_is_committed_past_unfinished_work(broker, trouble):
    topics, seen = Topics(broker), Counter()
    create_topics(topics.settings, lane=False, partitions=1)
    await topics.write("decisions", *(b"%d" % n for n in range(10)))

    async def handle(record):
        seen[int(record.value)] += 1
        if record.value == b"5" and seen[5] == 1:
            await asyncio.sleep(0.5 if trouble == "raises" else 300)
            raise ValueError

    def consuming():
        topic = name_of("decisions", topics.settings)
        return background(GroupConsumer(topics.settings, topic, handle).run())

    async with consuming():
        await eventually(lambda: seen[9] == (2 if trouble == "raises" else 1))
    async with consuming():
        await eventually(lambda: seen[9] == 2)
    assert [seen[n] for n in range(10)] == [1] * 5 + [2] * 5
