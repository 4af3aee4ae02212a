"""Sealed text: state that a client carries but can neither read nor change."""

import base64
import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from antiphon.config import ConfigError

PREFIX = "enc_"
_NONCE = 12
_SHORTEST_KEY = 32


class SealError(Exception):
    """The text was changed, or was sealed with another key, for another tenant or for another purpose."""


class Sealer:
    """AES-GCM-SIV, which stays safe with random nonces however many messages one key seals."""

    def __init__(self, secret: str) -> None:
        self._cipher = AESGCMSIV(hashlib.sha256(secret.encode()).digest())

    def seal(self, data: bytes, tenant: str, purpose: str) -> str:
        nonce = os.urandom(_NONCE)
        sealed = nonce + self._cipher.encrypt(nonce, data, f"{purpose}:{tenant}".encode())
        return PREFIX + base64.urlsafe_b64encode(sealed).decode()

    def unseal(self, text: str, tenant: str, purpose: str) -> bytes:
        """Raises `SealError`."""
        try:
            sealed = base64.urlsafe_b64decode(text.removeprefix(PREFIX))
            # Decoding skips stray characters and spare bits, so some changes show only on the way back.
            if PREFIX + base64.urlsafe_b64encode(sealed).decode() != text:
                raise SealError
            return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], f"{purpose}:{tenant}".encode())
        except (ValueError, InvalidTag):
            raise SealError from None


def load_key(home: Path | None) -> str:
    """The key from the environment, else from a file that is made in `home`. Raises `ConfigError`."""
    source, key = "ANTIPHON_SEAL_KEY", os.environ.get("ANTIPHON_SEAL_KEY", "").strip()
    if not key:
        if home is None:
            raise ConfigError("Nodes that share a database must share ANTIPHON_SEAL_KEY. Set it.")
        path = home / "seal.key"
        try:
            if not path.exists():
                _create(path)
            source, key = str(path), path.read_text().strip()
        except OSError as error:
            raise ConfigError(f"Cannot use {path}: {error.strerror}.") from None
    if len(key) < _SHORTEST_KEY:
        raise ConfigError(f"{source} needs {_SHORTEST_KEY} characters or more. Try: openssl rand -hex 32")
    return key


def _create(path: Path) -> None:
    """A link makes the file appear whole, and lets only the first of two racing processes win."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_hex(32) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
