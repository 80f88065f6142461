"""A server's log: one JSON object a line, with the trace that it belongs to."""

import logging
import traceback
from typing import Any

from opentelemetry import trace
from pythonjsonlogger.json import JsonFormatter


class _Formatter(JsonFormatter):
    def add_fields(
        self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]
    ) -> None:
        super().add_fields(log_data, record, message_dict)
        if (span := trace.get_current_span().get_span_context()).is_valid:
            log_data["trace_id"] = trace.format_trace_id(span.trace_id)
            log_data["span_id"] = trace.format_span_id(span.span_id)

    def formatException(self, ei: Any) -> str:  # noqa: N802
        """Without the exception's message, which could quote an exchange."""
        return "".join([*traceback.format_tb(ei[2]), getattr(ei[0], "__name__", "")])


def configure(service: str, level: str) -> None:
    """`level` is for Sluicegate's own loggers. Libraries log payloads below WARNING."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Formatter(
            ["levelname", "name", "message"],
            rename_fields={"levelname": "level", "name": "logger"},
            static_fields={"service": service},
            timestamp="time",
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("cli", "console", "fusion", "gateway", "generation", "probe", "review"):
        logging.getLogger(f"sluicegate_{package}").setLevel(level.upper())
    logging.getLogger("sluicegate").setLevel(level.upper())
