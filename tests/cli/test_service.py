"""Each service started alone, on TCP with mutual TLS, as in a cluster."""

from contextlib import AsyncExitStack

import pytest
import trustme

from tests.support.certificates import issue
from tests.support.live import connected
from tests.support.stack import started
from tools.broker import free_ports

BACKENDS = ("generation", "probe", "review", "fusion")


@pytest.mark.anyio
async def test_services_with_their_own_certificates_serve_and_drain(
    tiny_bundle, tiny_server, tmp_path_factory
):
    authority, (port, *ports) = trustme.CA(), free_ports(5)
    tmp_path = tmp_path_factory.mktemp("services")
    addresses = {f"{n}_address": f"127.0.0.1:{p}" for n, p in zip(BACKENDS, ports, strict=True)}
    shared = {"bundle": tiny_bundle.folder, "state_dir": tmp_path, "port": port, **addresses}
    async with AsyncExitStack() as stack:
        services = []
        for name in ("gateway", *BACKENDS):
            flags = ("--listen", addresses[f"{name}_address"]) if name in BACKENDS else ()
            own = {"tls_dir": issue(tmp_path / name, f"sluicegate-{name}", authority), "threads": 1}
            starting = started("service", name, *flags, **shared, **own)
            services.append(await stack.enter_async_context(starting))
        gateway = services[0]
        gateway.live = await stack.enter_async_context(connected(port, tiny_server.model, tmp_path))
        await gateway.serving_again()
        answer = await gateway.live.stream("Hi")
        assert answer.text == (await tiny_server.stream("Hi")).text
        assert gateway.live.decision(answer)["escalated"]
        for service in services:
            service.process.terminate()
        assert [await service.process.wait() for service in services] == [0] * 5
