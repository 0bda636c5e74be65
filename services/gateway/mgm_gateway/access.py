"""Who may call, and as which tenant."""

import hashlib
from urllib.parse import urlsplit

from mgm_gateway.settings import GatewaySettings
from mgm_omni.errors import Forbidden, SetupError, Unauthenticated
from mgm_omni.settings import is_loopback

ANONYMOUS = "default"


class Access:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        entries = [entry.partition(":") for entry in settings.api_keys]
        if not all(tenant and key for tenant, _, key in entries):
            raise SetupError("Write each of the API keys as TENANT:KEY, with commas between them.")
        if not (entries or settings.is_private or settings.allow_anonymous):
            raise SetupError(
                f"Listening on {settings.host} lets other machines in. Set MGM_API_KEYS, or pass --allow-anonymous."
            )
        self._tenants = {_digest(key): tenant for tenant, _, key in entries}

    def tenant(self, authorization: str) -> str:
        if not self._tenants:
            return ANONYMOUS
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer" or (tenant := self._tenants.get(_digest(key.strip()))) is None:
            raise Unauthenticated("The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.")
        return tenant

    def check_browser(self, host: str, origin: str) -> None:
        """Keep web pages from using a browser to reach the gateway, directly or by rebinding their own name."""
        try:
            host_name, origin_host = urlsplit(f"//{host}").hostname or "", urlsplit(origin).netloc
        except ValueError:
            raise Forbidden("The Host or Origin header is malformed.") from None
        if self._settings.is_private and not self._tenants and not is_loopback(host_name):
            raise Forbidden(
                "Without API keys, this gateway answers only to localhost. Call it so, or set MGM_API_KEYS."
            )
        if origin and origin_host != host and origin not in self._settings.allowed_origins:
            raise Forbidden("Pages of this origin may not call the gateway. Add it to --allowed-origins.")


def _digest(key: str) -> bytes:
    """Keys are looked up by digest, so the time that a lookup takes says nothing about them."""
    return hashlib.sha256(key.encode()).digest()
