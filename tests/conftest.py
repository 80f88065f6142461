import os

import pytest
import torch
from hypothesis import settings

from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.support import tiny
from tests.support.kafka import secure_broker
from tests.support.live import serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="the fault runs at their full size")
    parser.addoption("--engine", default="builtin", help="what runs the generator")
    parser.addoption("--upstream", help="a server of your own, in place of `transformers serve`")


def pytest_configure(config):
    if config.getoption("engine") == "vllm":
        os.environ["SLUICEGATE_ENGINE"] = "vllm"
        os.environ["SLUICEGATE_VLLM_ARGS"] = '{"enforce_eager": true, "block_size": 32}'
        os.environ["SLUICEGATE_GENERATION_CACHE_GB"] = "0.5"
        tiny.HEAD = 32


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = "Only a test that needs a GPU may be skipped."
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("llama"), "llama")


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory, tiny_model):
    return tiny.save_bundle(tmp_path_factory.mktemp("bundle"), tiny_model)


@pytest.fixture(scope="session")
async def tiny_models(tiny_bundle):
    async with load_models(Settings(), tiny_bundle, "float32", live=True) as models:
        yield models


@pytest.fixture
async def tiny_server(tiny_models, tmp_path):
    async with serving(tiny_models, tmp_path) as live:
        yield live
