"""Keys and signatures in minisign's formats, so that the stock tool can check them too."""

import hashlib
import os
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from abhed.core.errors import AbhedError
from abhed.core.home import write_private

_KEY, _PREHASHED, _NO_PASSWORD = b"Ed", b"ED", b"\0\0"
_TRUSTED = b"trusted comment: "


class BundleError(AbhedError):
    """A bundle cannot be built, or must not be installed."""


def signature_of(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.minisig")


def make_keys(secret: Path, public: Path) -> None:
    if taken := [path for path in (secret, public) if path.exists()]:
        raise BundleError(f"{taken[0]} exists already. Move it away to make a new key.")
    key, number = Ed25519PrivateKey.generate(), os.urandom(8)
    shown = key.public_key().public_bytes_raw()
    pair = number + key.private_bytes_raw() + shown
    checksum = hashlib.blake2b(_KEY + pair, digest_size=32).digest()
    unused_salt_and_limits = bytes(48)
    content = _KEY + _NO_PASSWORD + b"B2" + unused_salt_and_limits + pair + checksum
    write_private(secret, _commented("secret key", content))
    public.write_bytes(
        _commented(f"public key {number[::-1].hex().upper()}", _KEY + number + shown)
    )


def _commented(comment: str, content: bytes) -> bytes:
    return b"untrusted comment: %b\n%b\n" % (comment.encode(), b64encode(content))


def _lines(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        return file.read(1 << 14).splitlines()


def _decoded(path: Path, line: int, size: int, what: str) -> bytes:
    try:
        content = b64decode(_lines(path)[line].strip(), validate=True)
    except (IndexError, ValueError):
        content = b""
    if len(content) != size:
        raise BundleError(f"{path} is not a minisign {what}.")
    return content


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "blake2b").digest()


def secret_key(path: Path) -> bytes:
    return _decoded(path, 1, 158, "secret key")


def sign(archive: Path, secret: Path, comment: str) -> None:
    content = secret_key(secret)
    if content[2:4] != _NO_PASSWORD:
        # The stock tool asks for the password itself.
        if subprocess.run(
            ["minisign", "-SH", "-s", secret, "-t", comment, "-m", archive]
        ).returncode:
            raise BundleError(f"minisign could not sign {archive}.")
        return
    number, key = content[54:62], Ed25519PrivateKey.from_private_bytes(content[62:94])
    signature = key.sign(_digest(archive))
    seal = b64encode(key.sign(signature + comment.encode()))
    head = _commented("signature of an Abhed bundle", _PREHASHED + number + signature)
    signature_of(archive).write_bytes(b"%b%b%b\n%b\n" % (head, _TRUSTED, comment.encode(), seal))


def verify(archive: Path, signature: Path, public: Path) -> str:
    """Returns the signed comment."""
    key, signed = _decoded(public, 1, 42, "public key"), _decoded(signature, 1, 74, "signature")
    seal = _decoded(signature, 3, 64, "signature")
    comment = _lines(signature)[2].removeprefix(_TRUSTED)
    if signed[:10] != _PREHASHED + key[2:10]:
        raise BundleError(f"{signature} was not made with the key in {public}.")
    try:
        checker = Ed25519PublicKey.from_public_bytes(key[10:])
        checker.verify(seal, signed[10:] + comment)
        checker.verify(signed[10:], _digest(archive))
    except InvalidSignature:
        raise BundleError(
            "The bundle or its signature was changed after it was signed. Get a fresh copy."
        ) from None
    return comment.decode(errors="replace")
