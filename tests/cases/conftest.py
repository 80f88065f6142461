import pytest

from sluicegate.bundle.store import open_bundle
from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.support.live import serving


@pytest.fixture(scope="session")
async def demo_models():
    async with load_models(Settings(), open_bundle("demo"), "float32", live=True) as models:
        yield models


@pytest.fixture
async def demo(demo_models, tmp_path):
    async with serving(demo_models, tmp_path) as live:
        yield live
