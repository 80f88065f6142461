"""The systems that are compared, each in processes of its own."""

import sys
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import client
from benchmarks.client import Target, target_of
from tests.support.command import MODEL
from tests.support.live import config_file
from tests.support.stack import started, up

ROOT = Path(__file__).parents[1]
PEER_PYTHON = ROOT / ".tools/peer/bin/python"
PEERS = {
    "default": "the peer at its defaults",
    "holding": "the peer holding text",
    "default-cached": "the peer at its defaults, with our prefix cache",
    "holding-cached": "the peer holding text, with our prefix cache",
}


@dataclass(frozen=True)
class System:
    target: Target
    pids: list[int]
    live: object = None

    async def run(self, batch: list, tokens: int) -> client.Run:
        return await client.run(self.target, batch, tokens, self.pids)


async def ours(stack: AsyncExitStack, bundle: str, folder: Path, *flags, **settings) -> System:
    running = await stack.enter_async_context(
        up(bundle, folder, *flags, command="serve", **settings)
    )
    return System(target_of(running.live), [running.process.pid], running.live)


async def modes(stack: AsyncExitStack, named: dict[str, str], **settings) -> dict[str, System]:
    """Tenants of one server, with a cache each. Like processes can differ in speed by 3%."""
    tenants = {name: {"keys": [name], "mode": mode, "streams": 128} for name, mode in named.items()}
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    config, wrapper = (
        config_file(folder, tenants=tenants),
        (sys.executable, "-m", "benchmarks.in_turn"),
    )
    own = await ours(stack, "starter", folder, config=config, wrapper=wrapper, **settings)
    return {name: replace(own, target=replace(own.target, key=name)) for name in named}


async def peers(stack: AsyncExitStack, bundle: str, folder: Path) -> dict[str, System]:
    starting = started("-m", "benchmarks.peer.host", bundle, folder, program=sys.executable)
    host = await stack.enter_async_context(starting)
    ports = (await host.logged(r"Ports: (\d+) (\d+)\n")).groups()
    quiet = {"NEMO_GUARDRAILS_NO_USAGE_STATS": 1, "DO_NOT_TRACK": 1}
    starting = started(ROOT / "benchmarks/peer/proxy.py", *ports, program=PEER_PYTHON, **quiet)
    proxy = await stack.enter_async_context(starting)
    port, pids = (await proxy.logged(r"Port: (\d+)\n"))[1], [host.process.pid, proxy.process.pid]
    return {name: System(Target(f"http://127.0.0.1:{port}/{name}", MODEL), pids) for name in PEERS}
