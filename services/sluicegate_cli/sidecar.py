"""A supervised Triton: one for all models under `up`, and one for each pod as `triton serve`."""

import asyncio
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sluicegate.choices import Service
from sluicegate.runtime import logs
from sluicegate.runtime.lifecycle import background, stop_signal
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.telemetry import otlp_http_url
from sluicegate.runtime.triton.server import Triton
from sluicegate_cli.child import Child, TritonChild

_EXIT_SECONDS = 10


def triton_child(
    server: Triton, served: Mapping[Service, Settings], folder: Path, port: int
) -> Child:
    from sluicegate.runtime.triton.repository import write_model  # Slow to import.

    for name, settings in served.items():
        write_model(folder / "models", name, settings)
    shm = f"{folder.name}_"
    command = server.command(folder / "models", port, shm, otlp_http_url())
    return TritonChild(command, server.environment(), shm, len(served))


def run(model: Service, settings: Settings, port: int) -> None:
    async def supervise(child: Child) -> None:
        stop = stop_signal()
        async with background(child.keep_running()):
            await stop.wait()
            await child.stop(_EXIT_SECONDS)

    logs.configure("triton", settings.log_level)
    server = Triton.find(settings.triton_server)
    with tempfile.TemporaryDirectory(prefix="sluicegate-") as folder:
        asyncio.run(supervise(triton_child(server, {model: settings}, Path(folder), port)))
