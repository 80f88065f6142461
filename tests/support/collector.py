"""Receives OTLP over HTTP: protobuf from the services, and JSON from Triton."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@contextmanager
def answering(respond):
    """An HTTP server on loopback that gives each POST's headers and body to `respond`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = respond(self.headers, self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", len(reply))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A killed service breaks off its request.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _attributes(holder):
    return {
        each["key"]: next(iter(each["value"].values())) for each in holder.get("attributes", [])
    }


class Collector:
    def __init__(self):
        self.bodies, self.spans = [], []

    def __call__(self, headers, body):
        self.bodies.append(body)
        binary = "json" not in headers["content-type"]
        export = MessageToDict(ExportTraceServiceRequest.FromString(body)) if binary else None
        for group in (export or json.loads(body))["resourceSpans"]:
            for span in (span for scope in group["scopeSpans"] for span in scope["spans"]):
                for name in ("traceId", "spanId", "parentSpanId") * binary:
                    span[name] = base64.b64decode(span.get(name, "")).hex()
                span["service"] = _attributes(group["resource"])["service.name"]
                self.spans.append({**span, "attributes": _attributes(span)})
        return b""

    def trace(self, trace_id):
        return [span for span in self.spans if span["traceId"] == trace_id]
