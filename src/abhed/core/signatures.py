"""Checks what a team server has signed: a policy, or an export."""

from base64 import b64decode


def is_signed(public_key: str, signature: str, purpose: str, content: bytes) -> bool:
    """Ed25519, in base64. The purpose is signed too, so one kind cannot pass for another."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(b64decode(public_key))
        key.verify(b64decode(signature), purpose.encode() + b"\0" + content)
    except (InvalidSignature, ValueError):
        return False
    return True
