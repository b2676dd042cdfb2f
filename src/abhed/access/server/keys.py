"""The server's keys. All are derived from one file, which servers that work together share."""

import hmac
import os
from base64 import b64decode, b64encode
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from abhed.core.errors import SettingsError
from abhed.core.home import write_private

_NONCE = 12


class Keys:
    def __init__(self, path: Path) -> None:
        try:
            if not path.exists():
                write_private(path, os.urandom(32), replace=False)
            self._master = path.read_bytes()
        except OSError as error:
            raise SettingsError(f"Cannot use the server's key {path}: {error.strerror}.") from None
        if len(self._master) < 32:
            raise SettingsError(f"The server's key {path} must hold at least 32 random bytes.")
        self._signing = Ed25519PrivateKey.from_private_bytes(self.derive("signing"))
        self.public = b64encode(self._signing.public_key().public_bytes_raw()).decode()

    def derive(self, *purpose: str) -> bytes:
        return hmac.digest(self._master, "\0".join(purpose).encode(), "sha256")

    def sign(self, purpose: str, content: bytes) -> str:
        """The counterpart is `core.signatures.is_signed`."""
        return b64encode(self._signing.sign(purpose.encode() + b"\0" + content)).decode()

    def seal(self, text: str, *place: str) -> str:
        """It opens only for the same `place`, so a row cannot be moved to another owner."""
        nonce = os.urandom(_NONCE)
        sealed = AESGCM(self.derive("secret", *place)).encrypt(nonce, text.encode(), None)
        return b64encode(nonce + sealed).decode()

    def unseal(self, sealed: str, *place: str) -> str:
        raw, cipher = b64decode(sealed), AESGCM(self.derive("secret", *place))
        try:
            return cipher.decrypt(raw[:_NONCE], raw[_NONCE:], None).decode()
        except InvalidTag:
            raise SettingsError(f"The secret {place[-1]} does not open. Set it again.") from None
