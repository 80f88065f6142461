"""Whose request it is: by its key, or by a header from a proxy that is trusted."""

from ipaddress import ip_address

from starlette.requests import Request

from sluicegate.chat import DEFAULT_TENANT, MAX_ID_CHARACTERS
from sluicegate.errors import RefusedError, SluicegateError
from sluicegate.runtime.http.app import key_of
from sluicegate.runtime.settings import Settings


class Callers:
    def __init__(self, settings: Settings) -> None:
        self._header = settings.tenant_header
        self._proxies = settings.trusted_proxies
        tenants = settings.file.tenants.items()
        self._keys = {key: name for name, tenant in tenants for key in tenant.keys}

    def require_known(self, address: str) -> None:
        """Takes the address that the gateway is bound to."""
        if not (self._keys or self._proxies or ip_address(address).is_loopback):
            raise SluicegateError(
                f"On {address}, anyone could call the gateway. Set SLUICEGATE_API_KEY, give "
                "tenants keys in --config, or name a proxy in SLUICEGATE_TRUSTED_PROXIES."
            )

    def tenant_of(self, request: Request) -> str:
        peer = ip_address(request.client.host) if request.client else None
        if peer and any(peer in network for network in self._proxies):
            values = request.headers.getlist(self._header)
            if values or not self._keys:
                return self._named(values)
        if peer and peer.is_loopback and not self._keys:
            return DEFAULT_TENANT
        if (tenant := self._keys.get(key_of(request) or "")) is None:
            raise RefusedError("The API key is missing or unknown.", "invalid_api_key")
        return tenant

    def _named(self, values: list[str]) -> str:
        # A proxy that drops the header, or adds to the caller's own, would mix tenants up.
        if len(values) != 1 or "," in values[0] or not 0 < len(values[0]) <= MAX_ID_CHARACTERS:
            raise RefusedError(
                f"The proxy must send one {self._header}, of 1 to {MAX_ID_CHARACTERS} characters.",
                "invalid_tenant",
            )
        return values[0]
