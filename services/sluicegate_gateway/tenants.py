"""Whose request it is. Anyone can send a header, so it counts only from a proxy that is trusted."""

from ipaddress import ip_address

from starlette.requests import Request

from sluicegate.chat import DEFAULT_TENANT, MAX_ID_CHARACTERS
from sluicegate.errors import RefusedError
from sluicegate.runtime.settings import Settings


def tenant_of(request: Request, settings: Settings) -> str:
    peer, header = request.client, settings.tenant_header
    if not (peer and any(ip_address(peer.host) in each for each in settings.trusted_proxies)):
        return DEFAULT_TENANT
    # A proxy that drops the header, or adds to the caller's own, would mix tenants up.
    values = request.headers.getlist(header)
    if len(values) != 1 or "," in values[0] or not 0 < len(values[0]) <= MAX_ID_CHARACTERS:
        raise RefusedError(
            f"The proxy must send one {header}, of 1 to {MAX_ID_CHARACTERS} characters.",
            "invalid_tenant",
        )
    return values[0]
