"""Who a request comes from, and whether it may come in."""

import hashlib
import ipaddress
import os
import re
from urllib.parse import urlsplit

from aiohttp import web

from antiphon.config import LOCAL, Config, ConfigError, secret
from antiphon.wire.errors import ApiError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def key_of(request: web.Request) -> str:
    """The client's key. A browser cannot set a WebSocket's headers, so there the URL or a protocol has it."""
    headers = request.headers
    places = [headers.get("api-key"), headers.get("Authorization")]
    if headers.get("Upgrade"):
        offered = re.search(r"openai-insecure-api-key\.([^\s,]+)", headers.get("Sec-WebSocket-Protocol", ""))
        places += (
            request.query.get("api-key"),
            request.query.get("Authorization"),
            offered[1] if offered else None,
        )
    return re.sub(r"(?i)^bearer\s+", "", next(filter(None, places), "").strip())


class Access:
    """Keys are compared by digest, so timing tells nothing about them. Raises `ConfigError`."""

    def __init__(self, config: Config) -> None:
        self._tenants: dict[str, str] = {}
        for name, tenant in config.tenants.items():
            keys = _split(secret(tenant.keys_env, f"'tenants.{name}.keys_env'"))
            if not keys or any(self._tenants.setdefault(_digest(key), name) != name for key in keys):
                raise ConfigError(f"'tenants.{name}.keys_env' must hold keys that no other tenant has.")
        for key in _split(os.environ.get("ANTIPHON_API_KEYS", "")):
            self._tenants.setdefault(_digest(key), f"key-{_digest(key)[:16]}")

    @property
    def has_keys(self) -> bool:
        return bool(self._tenants)

    def check_origin(self, request: web.Request) -> None:
        """Without keys, all that keeps a web page out is that it is from elsewhere. Raises `ApiError`."""
        if self.has_keys:
            return
        host = request.headers.get("Host", "localhost")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname)
        except ValueError:
            local = False
        if not local or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            message = "A foreign Host or Origin needs a key. Set ANTIPHON_API_KEYS on the server."
            raise ApiError(message, code="foreign_origin", status=403)

    def tenant(self, key: str) -> str:
        """Raises `ApiError`."""
        if not self.has_keys:
            return LOCAL
        if tenant := self._tenants.get(_digest(key)):
            return tenant
        message = (
            "The API key is not valid." if key else "Send an API key, as a Bearer token or in 'api-key'."
        )
        raise ApiError(message, code="invalid_api_key", status=401)


def _split(keys: str) -> list[str]:
    return [key.strip() for key in keys.split(",") if key.strip()]


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
