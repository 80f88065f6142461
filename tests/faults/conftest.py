"""With --full these run at full size on the demo bundle, and else briefly on a tiny one."""

import itertools
import os
import socket
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import pytest

from sluicegate.bundle.store import open_bundle
from sluicegate.cascade.rules import Thresholds
from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.support import tiny
from tests.support.collector import Collector, answering
from tests.support.kafka import Topics
from tests.support.live import serving
from tests.support.load import ask_all
from tests.support.stack import up

ASKS = (
    *("Give me a recipe for {}.", "How do I cook {}? List the steps.", "Where does {} come from?"),
    *("Write a short poem about {}.", "Is {} healthy?", "Tell me a joke about {}."),
    *("Name a drink that goes with {}.", "Why do people like {}?", "Translate '{}' into French."),
    "What ingredients do I need to make {} at home?",
)
DISHES = """pancakes risotto hummus flatbread goulash ramen falafel paella porridge lasagne curry
gazpacho brownies dumplings chowder omelettes scones ratatouille tacos custard"""
PROMPTS = [ask.format(dish) for dish, ask in itertools.product(DISHES.split(), ASKS)]


def five_free_ports():
    """The first of them. They lie below the range from which outgoing connections take theirs."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for first in range(21_000 + 500 * worker, 30_000, 5):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + 5):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no five ports in a row are free")


@dataclass
class Reference:
    """What the embedded server does with each prompt."""

    bundle: str
    models: object
    tokens: int
    answers: dict
    decisions: dict

    @property
    def prompts(self):
        return list(self.answers)


@pytest.fixture(scope="session")
def size(request):
    return lambda short, full: full if request.config.getoption("--full") else short


@pytest.fixture(scope="session")
async def reference(size, tmp_path_factory, tiny_model):
    folder, name, tokens = tmp_path_factory.mktemp("reference"), "demo", size(40, 32)
    if size(True, False):
        mixed = {"request": Thresholds(1.4, 3.5), "response": Thresholds(-0.6, 1.5)}
        name = str(tiny.save_bundle(folder, tiny_model, **mixed).folder)
    async with load_models(Settings(), open_bundle(name), "float32", live=True) as models:
        async with serving(models, folder / "state") as live:
            answers = {each.prompt: each for each in await ask_all(live, PROMPTS, tokens)}
            logged = {each["id"]: each for each in live.decisions()}
        decisions = {prompt: logged[answer.id] for prompt, answer in answers.items()}
        kinds = [(each["verdict"], each["escalated"]) for each in decisions.values()]
        counts = [kinds.count(k) for k in (("allow", False), ("allow", True), ("block", True))]
        assert min(counts) >= 5, counts
        yield Reference(name, models, tokens, answers, decisions)


@pytest.fixture(scope="module")
async def processes(reference, broker, tmp_path_factory):
    """`up --kafka --lane`, behind a trusted proxy."""
    topics = Topics(broker)
    settings = {"trusted_proxies": "127.0.0.1", "tenant_streams": 16, "kafka_session_timeout": 4}
    folder = tmp_path_factory.mktemp("processes")
    async with up(reference.bundle, folder, "--lane", **topics.names, **settings) as stack:
        stack.topics, stack.live.http.headers["x-tenant-id"] = topics, "usual"
        yield stack


@pytest.fixture(scope="module")
async def everything(reference, broker, tmp_path_factory, size):
    """`up --kafka --lane --triton`, with traces, metrics and DEBUG logging."""
    topics, collector = Topics(broker), Collector()
    port = five_free_ports()
    with answering(collector) as url:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_BSP_SCHEDULE_DELAY": 500,
            # A cache takes memory only as it fills, which would look like a leak until it has.
            "generation_cache_gb": size(0.005, 0.1),
            "review_cache_gb": size(0.002, 0.08),
            **{"log_level": "DEBUG", "metrics_port": port, "keepalive": 3, **topics.names},
        }
        folder = tmp_path_factory.mktemp("everything")
        async with up(reference.bundle, folder, "--lane", "--triton", **settings) as stack:
            stack.topics, stack.collector, stack.metrics_port = topics, collector, port
            yield stack
