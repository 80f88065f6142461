import pytest

from tests.support.cluster import CHART, ControlPlane


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start().kubectl("apply", "--server-side", "-f", CHART / "crds")
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


@pytest.fixture
def namespace(plane):
    return plane.namespace()
