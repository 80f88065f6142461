"""Settings as kafka-python's arguments, and its failures as Sluicegate's."""

import base64
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from kafka import KafkaConsumer
from kafka.errors import KafkaError
from kafka.net.sasl.oauth import AbstractTokenProvider

from sluicegate.errors import BrokerError
from sluicegate.runtime.kafka.settings import KafkaSettings

WAIT_MS = 10_000


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """From a file that something else renews, or by OAuth's client credentials grant."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if self._settings.kafka_token_file:
            return self._settings.kafka_token_file.read_text().strip()
        if time.monotonic() >= self._renew_at:
            grant = self._fetch()
            self._token = grant["access_token"]
            self._renew_at = time.monotonic() + float(grant.get("expires_in", 0)) / 2
        return self._token

    def _fetch(self) -> dict[str, str]:
        settings = self._settings
        assert settings.kafka_username
        assert settings.kafka_password
        pair = map(
            quote_plus, (settings.kafka_username, settings.kafka_password.get_secret_value())
        )
        form = {"grant_type": "client_credentials"}
        form |= {"scope": settings.kafka_token_scope} if settings.kafka_token_scope else {}
        request = Request(str(settings.kafka_token_url), urlencode(form).encode())
        basic = base64.b64encode(":".join(pair).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        with urlopen(request, timeout=WAIT_MS / 1000) as response:
            return dict(json.load(response))


def arguments(settings: KafkaSettings) -> dict[str, Any]:
    """What every client takes. TLS is on wherever there is a credential or a certificate."""
    if not settings.kafka:
        raise BrokerError("No broker is named. Give --kafka or set SLUICEGATE_KAFKA.")
    # It logs payloads at DEBUG, and an error for every retry. Failures are reported by callers.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    files = (settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file)
    tls = any((settings.kafka_sasl, *files)) if settings.kafka_tls is None else settings.kafka_tls
    sasl, password = settings.kafka_sasl, settings.kafka_password
    names = ("ssl_cafile", "ssl_certfile", "ssl_keyfile")
    return {
        "bootstrap_servers": settings.kafka.replace(",", " ").split(),
        "client_id": "sluicegate",
        "bootstrap_timeout_ms": WAIT_MS,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        **{name: str(file) for name, file in zip(names, files, strict=True) if file},
        "sasl_mechanism": sasl and sasl.upper(),
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": password and password.get_secret_value(),
        "sasl_oauth_token_provider": _Tokens(settings),
    }


def open_consumer(settings: KafkaSettings, group: str | None) -> KafkaConsumer:
    """It starts at the oldest record, and commits only when told to."""
    session_ms = int(1000 * settings.kafka_session_timeout)
    return KafkaConsumer(
        **arguments(settings),
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=session_ms // 10,
        fetch_max_bytes=16 * 2**20,
        metadata_max_age_ms=10_000,
        metrics_enabled=False,
    )


@contextmanager
def reaching(settings: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise BrokerError(
            f"Kafka at {settings.kafka} failed: {error}. Check the address, the "
            "SLUICEGATE_KAFKA_* settings, and that `sluicegate topics` has run."
        ) from error
