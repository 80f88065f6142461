"""A real Kubernetes control plane on one address, and kubectl and helm for it."""

import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import trustme
import yaml

from tools.broker import free_ports

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/sluicegate"
TOOLS = ROOT / ".tools/kubernetes/bin"
SERVICES = ("generation", "probe", "review", "fusion")


def tool(name, *arguments, stdin=None, status=0, env=None):
    command = [TOOLS / name, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=env)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def setting(**values):
    """Helm's flags for these values, with two underscores for a dot."""
    return [f"--set-json={k.replace('__', '.')}={json.dumps(v)}" for k, v in values.items()]


def queries():
    """Those of the dashboard and of the alerts."""
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    targets = [target for panel in panels for target in panel["targets"]]
    return [each["expr"] for each in targets + group["rules"]]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.1)
    return result


class ControlPlane(ExitStack):
    def __init__(self, folder, host="127.0.0.1", port=None):
        super().__init__()
        self.folder, self.host, self._token = folder, host, secrets.token_hex()
        spare, self._etcd, self._peer = free_ports(3)
        self.port = port or spare
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.crt")
        leaf = authority.issue_cert(host)
        leaf.private_key_pem.write_to_path(folder / "tls.key")
        leaf.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        (folder / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        self.kubeconfig = self.config_for("admin", self._token)
        self.env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "HOME": str(folder)}

    def start(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd, self._peer))
        self.run(
            *("etcd", f"--data-dir={self.folder / 'etcd'}", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
        )
        self.start_api_server()
        self.run(
            *("kube-controller-manager", f"--kubeconfig={self.kubeconfig}", "--secure-port=0"),
            *("--leader-elect=false", f"--root-ca-file={self.folder / 'ca.crt'}"),
        )
        return self

    def start_api_server(self):
        key, certificate = self.folder / "tls.key", self.folder / "tls.crt"
        self.api_server = self.run(
            *("kube-apiserver", f"--etcd-servers=http://127.0.0.1:{self._etcd}"),
            *(f"--bind-address={self.host}", f"--secure-port={self.port}"),
            *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
            *(f"--token-auth-file={self.folder / 'tokens'}", "--authorization-mode=RBAC"),
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            *("--service-account-issuer=test", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--watch-cache=false", "--endpoint-reconciler-type=none"),
            *(f"--advertise-address={self.host}", "--kubelet-preferred-address-types=InternalIP"),
        )
        until(lambda: self.kubectl("get", "--raw", "/readyz", status=None).returncode == 0)

    def run(self, program, *arguments):
        log = self.enter_context((self.folder / f"{Path(program).name}.log").open("a"))
        process = subprocess.Popen([TOOLS / program, *arguments], stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def config_for(self, name, token):
        authority = {"certificate-authority": str(self.folder / "ca.crt")}
        server = {"server": f"https://{self.host}:{self.port}", **authority}
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def kubectl(self, *arguments, **options):
        return tool("kubectl", *arguments, env=self.env, **options)

    def namespace(self):
        """A new one, which enforces restricted Pod Security."""
        name, mode = f"test-{secrets.token_hex(4)}", "pod-security.kubernetes.io"
        labels = {f"{mode}/enforce": "restricted", f"{mode}/warn": "restricted"}
        body = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": labels},
        }
        self.kubectl("create", "-f-", stdin=json.dumps(body))
        return Namespace(self, name)


class Namespace:
    def __init__(self, plane, name):
        self.plane, self.name = plane, name

    def kubectl(self, *arguments, **options):
        return self.plane.kubectl("-n", self.name, *arguments, **options)

    def helm(self, *arguments, **options):
        return tool("helm", "-n", self.name, *arguments, env=self.plane.env, **options)

    def get(self, *what):
        found = json.loads(self.kubectl("get", *what, "-ojson").stdout)
        return found.get("items", found)

    def patch(self, kind, name, body, *flags):
        self.kubectl("patch", kind, name, "--type=merge", "-p", json.dumps(body), *flags)

    def account(self, name):
        """A kubeconfig with the rights of that service account."""
        token = self.kubectl("create", "token", name).stdout.strip()
        return self.plane.config_for(f"{self.name}-{name}", token)

    def policy(self, name="default"):
        """Its status, with the reason and message of Ready as `state` and `why`."""
        policy = self.get("guardpolicy", name)
        status = policy.get("status", {})
        ready = next((c for c in status.get("conditions", ()) if c["type"] == "Ready"), {})
        fresh = ready.get("observedGeneration") == policy["metadata"]["generation"]
        return {**status, "state": fresh and ready["reason"], "why": ready.get("message")}
