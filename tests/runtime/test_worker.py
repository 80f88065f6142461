import asyncio
import threading

import pytest

from sluicegate.errors import StageError
from sluicegate.runtime.worker import Worker
from tests.support.live import eventually

pytestmark = pytest.mark.anyio


class Echo:
    def __init__(self, on_step=lambda: None):
        self.jobs, self.on_step = [], on_step
        self.add, self.remove = self.jobs.append, self.jobs.remove

    @property
    def busy(self):
        return bool(self.jobs)

    def step(self):
        self.on_step()
        return [(job, job) for job in self.jobs]


@pytest.fixture
async def worker():
    worker = Worker()
    yield worker
    await worker.close()


async def test_a_failed_step_fails_its_jobs_and_the_worker_goes_on(worker):
    broken = Echo(lambda: 1 / 0)
    with pytest.raises(StageError):
        await anext(worker.run(broken, "lost"))
    assert (await anext(worker.run(Echo(), "fine")))[0] == "fine"
    assert not broken.jobs


async def test_busy_engines_take_turns(worker):
    order = []
    streams = [worker.run(Echo(lambda name=name: order.append(name)), name) for name in "ab"]
    held = threading.Event()
    holding = asyncio.create_task(worker.call(held.wait))
    firsts = asyncio.gather(*map(anext, streams))
    await asyncio.sleep(0)
    held.set()
    await asyncio.gather(holding, firsts)
    await eventually(lambda: len(order) >= 20)
    assert "".join(order[:20]) == "ab" * 10


async def test_a_step_that_does_not_return_is_a_stall(worker):
    unblocked = threading.Event()
    waiting = asyncio.create_task(anext(worker.run(Echo(unblocked.wait), "job")))
    await asyncio.sleep(0.3)
    stalled = worker.stalled(0.05), worker.stalled(60)
    unblocked.set()
    await waiting
    assert stalled == (True, False)


async def test_decoding_goes_on_and_begins_within_one_step_of_a_review(worker):
    finished, reviews = threading.Event(), []

    def long_step():
        reviews.append(None)
        while not finished.wait(0.001):
            pause()

    pause = worker.in_background(review := Echo(long_step))
    reviewing = asyncio.create_task(anext(worker.run(review, "review")))
    await eventually(lambda: reviews)
    stream = worker.run(Echo(), "decode")
    steps = [await anext(stream) for _ in range(3)]
    assert (steps[0][0], len(reviews), reviewing.done()) == ("decode", 1, False)
    finished.set()
    assert (await reviewing)[0] == "review"
