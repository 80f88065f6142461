"""Mutual TLS from a folder in cert-manager's layout, which may be rewritten at any time."""

import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from sluicegate.errors import SluicegateError

_log = logging.getLogger(__name__)

_FILES = ("ca.crt", "tls.key", "tls.crt")


@dataclass(frozen=True)
class Identity:
    authorities: bytes
    key: bytes
    chain: bytes

    def for_channel(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.authorities, self.key, self.chain)

    def for_server(self) -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(self.key, self.chain)], self.authorities)


class Certificates:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._identity = self._checked(self._read())
        except OSError as error:
            raise SluicegateError(
                f"{folder} must hold a matching {', '.join(_FILES)} in PEM form: {error}"
            ) from error

    def current(self) -> Identity:
        """The last whole set, so a renewal that is half written breaks nothing."""
        try:
            if (found := self._read()) != self._identity:
                self._identity = self._checked(found)
                _log.info("Loaded new certificates from %s.", self._folder)
        except OSError as error:
            _log.warning("Keeping the old certificates, since %s: %s", self._folder, error)
        return self._identity

    def for_server(self) -> grpc.ServerCredentials:
        """gRPC asks again before each handshake."""
        return grpc.dynamic_ssl_server_credentials(
            self._identity.for_server(),
            lambda: self.current().for_server(),
            require_client_authentication=True,
        )

    def _read(self) -> Identity:
        return Identity(*((self._folder / name).read_bytes() for name in _FILES))

    def _checked(self, identity: Identity) -> Identity:
        authorities, key, chain = (self._folder / name for name in _FILES)
        ssl.create_default_context(cafile=authorities).load_cert_chain(chain, key, password="")
        if self._read() != identity:
            raise OSError("the files changed while they were read")
        return identity
