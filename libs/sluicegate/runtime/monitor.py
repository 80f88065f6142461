"""The port for those who watch a process: Prometheus, the kubelet and the operator.

It has its own threads, so that it can tell when the event loop is stuck.
"""

import socket
import threading
import time
from dataclasses import dataclass
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from sluicegate.errors import SluicegateError
from sluicegate.runtime.plan import Report

_SILENCE_SECONDS = 60


@dataclass(frozen=True)
class _Pulse:
    at: float
    ready: bool
    report: Report


_last: _Pulse | None = None


def beat(*, ready: bool, report: Report) -> None:
    """A process is alive from its first beat, for as long as they keep coming."""
    global _last
    _last = _Pulse(time.monotonic(), ready, report)


class _Handler(MetricsHandler):
    timeout = 10

    def do_GET(self) -> None:  # noqa: N802
        if self.path not in ("/healthz", "/readyz", "/report"):
            return super().do_GET()
        pulse, body = _last, b""
        good = pulse is not None and time.monotonic() - pulse.at < _SILENCE_SECONDS
        if pulse and self.path == "/report":
            body = pulse.report.model_dump_json().encode()
        if pulse and self.path == "/readyz":
            good &= pulse.ready
        self.send_response(HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        return None


def serve(host: str, port: int) -> None:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A caller that timed out has hung up. The default prints that outside the JSON log."""

    try:
        server = Server((host, port), _Handler)
    except OSError as error:
        raise SluicegateError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. "
            "Choose another SLUICEGATE_METRICS_PORT."
        ) from error
    threading.Thread(target=server.serve_forever, name="sluicegate-monitor", daemon=True).start()
