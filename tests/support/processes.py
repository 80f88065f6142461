"""Runs a release's pods as processes, each on a loopback address of its own, in a kubelet's place.

A process gets its pod's arguments, variables and service account.
"""

import asyncio
import random
from contextlib import AsyncExitStack

import httpx

from tests.support.cluster import SERVICES
from tests.support.stack import started
from tools.broker import free_ports

COMPONENTS = ("operator", "gateway", *SERVICES)


class Processes(AsyncExitStack):
    def __init__(self, namespace, folder, **settings):
        super().__init__()
        self._namespace, self._folder, self._settings = namespace, folder, settings
        self._network = f"127.{random.SystemRandom().randint(1, 254)}"
        self._accounts = {}
        self.running = {}

    def address(self, name, replica=0):
        return f"{self._network}.{COMPONENTS.index(name)}.{replica + 1}"

    async def start(self, name, replica=0):
        pod, host = await asyncio.to_thread(self._pod, name, replica), self.address(name, replica)
        (container,) = pod["spec"]["containers"]
        env = {
            each["name"]: each["value"].replace("0.0.0.0", host)
            for each in container["env"]
            if each["name"].startswith("SLUICEGATE_") and "value" in each
        }
        for callee in (c for c in SERVICES if f"SLUICEGATE_{c.upper()}_ADDRESS" in env):
            hosts = (self.address(callee, n) for n in (0, 1))
            env[f"SLUICEGATE_{callee.upper()}_ADDRESS"] = ",".join(f"{h}:7000" for h in hosts)
        env["SLUICEGATE_STATE_DIR"] = self._folder / f"{name}-{replica}"
        if "SLUICEGATE_CONFIG" in env:
            env["SLUICEGATE_CONFIG"] = file = self._folder / f"{name}-{replica}.yaml"
            config = await asyncio.to_thread(self._namespace.get, "cm", "sluicegate-config")
            file.write_text(config["data"]["config.yaml"])
        if name != "gateway":
            env["KUBECONFIG"] = self._accounts[pod["spec"]["serviceAccountName"]]
        for sidecar in pod["spec"].get("initContainers", ()):
            env["SLUICEGATE_TRITON_ADDRESS"] = f"127.0.0.1:{free_ports(1)[0]}"
            await self.enter_async_context(
                started(*sidecar["args"], threads=1, **env, **self._settings)
            )
        starting = started(*container["args"], threads=1, **env, **self._settings)
        self.running[name, replica] = running = await self.enter_async_context(starting)
        await self._answers(running, f"http://{host}:9090/healthz")
        await self._mark(pod, {"phase": "Running", "podIP": host, "podIPs": [{"ip": host}]})

    async def ready(self, name, replica=0):
        url = f"http://{self.address(name, replica)}:9090/readyz"
        await self._answers(self.running[name, replica], url)
        pod = await asyncio.to_thread(self._pod, name, replica)
        await self._mark(pod, {"conditions": [{"type": "Ready", "status": "True"}]})

    async def stop(self, name, replica=0):
        process = self.running.pop((name, replica)).process
        process.terminate()
        assert await process.wait() == 0
        pod = await asyncio.to_thread(self._pod, name, replica)
        await self._mark(pod, {"conditions": [{"type": "Ready", "status": "False"}]})

    async def metrics(self):
        async with httpx.AsyncClient(trust_env=False) as http:
            urls = [f"http://{self.address(*each)}:9090/metrics" for each in self.running]
            return "".join([(await http.get(url)).text for url in urls])

    def _pod(self, name, replica):
        pod = self._namespace.get("pods", f"-lapp.kubernetes.io/component={name}")[replica]
        if (account := pod["spec"]["serviceAccountName"]) not in self._accounts:
            self._accounts[account] = self._namespace.account(account)
        return pod

    async def _mark(self, pod, status):
        patch = ("pod", pod["metadata"]["name"], {"status": status}, "--subresource=status")
        await asyncio.to_thread(self._namespace.patch, *patch)

    async def _answers(self, running, url):
        async with asyncio.timeout(240), httpx.AsyncClient(trust_env=False) as http:
            while True:
                assert running.process.returncode is None, "".join(running.log)
                try:
                    if (await http.get(url)).is_success:
                        return
                except httpx.TransportError:
                    pass
                await asyncio.sleep(0.2)
