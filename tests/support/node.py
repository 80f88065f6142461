"""A real kubelet on containerd, with a DNS server for Services. It runs under `tools.isolate`."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.cluster import ControlPlane, until

API, DNS = "10.96.0.1", "10.96.0.10"
SOCKET = "/run/containerd/containerd.sock"
CONTAINERD = """
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/sluicegate-pause:0.1.0"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
"""
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "address": API,
    "healthzPort": 0,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [DNS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "100Mi"},
    "imageGCHighThresholdPercent": 100,
}


@contextmanager
def cluster_with_a_node(folder, images):
    assert os.environ.get("SLUICEGATE_TEST_ISOLATED"), "Run it with `make test-pods`."
    for address in (API, DNS):
        subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    (folder / "cni").mkdir()
    (folder / "cni/pods.conf").write_text(json.dumps(NETWORK))
    (folder / "containerd.toml").write_text(CONTAINERD.format(folder=folder))
    (folder / "kubelet.json").write_text(json.dumps(KUBELET))
    with ControlPlane(folder, API, 443) as plane:
        plane.run(shutil.which("containerd"), f"--config={folder / 'containerd.toml'}")
        until(Path(SOCKET).exists)
        for archive in images.glob("*.tar"):
            subprocess.run(["ctr", "-n", "k8s.io", "images", "import", archive], check=True)
        plane.start()
        access = f"--kubeconfig={plane.kubeconfig}"
        plane.run("kube-scheduler", access, "--secure-port=0", "--leader-elect=false")
        plane.run("kubelet", access, f"--config={folder / 'kubelet.json'}", f"--node-ip={API}")
        _serve_names(plane)
        until(lambda: " Ready" in plane.kubectl("get", "nodes").stdout)
        yield plane


def _serve_names(plane):
    """Each Service's name gives its ready endpoints. With no kube-proxy, so does the gateway's."""
    (hosts := plane.folder / "hosts").touch()
    server = plane.run(
        *(shutil.which("dnsmasq"), "--no-daemon", "--no-resolv", "--no-hosts", "--conf-file="),
        *("--bind-interfaces", f"--listen-address={DNS}", "--local=/#/", f"--addn-hosts={hosts}"),
    )
    plane.endpoints, stop = {}, threading.Event()
    plane.callback(stop.set)

    def follow():
        while not stop.wait(1):
            with suppress(AssertionError):
                found = json.loads(plane.kubectl("get", "endpointslices", "-A", "-ojson").stdout)
                plane.endpoints = endpoints = dict(map(_name_and_addresses, found["items"]))
                hosts.write_text("".join(f"{a} {n}\n" for n in endpoints for a in endpoints[n]))
                server.send_signal(signal.SIGHUP)

    threading.Thread(target=follow, daemon=True).start()


def _name_and_addresses(part):
    service, namespace = (
        part["metadata"]["labels"]["kubernetes.io/service-name"],
        part["metadata"]["namespace"],
    )
    ready = [e["addresses"][0] for e in part["endpoints"] or () if e["conditions"].get("ready")]
    return f"{service}.{namespace}.svc.cluster.local", ready
