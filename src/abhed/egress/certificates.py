"""A small certificate authority, for teams that have none of their own."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from abhed.core.errors import SettingsError
from abhed.core.home import write_private

AUTHORITY, AUTHORITY_KEY = "ca.pem", "ca.key"
_PEM = serialization.Encoding.PEM


def _draft(name: str, days: int) -> tuple[ec.EllipticCurvePrivateKey, x509.CertificateBuilder]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    return key, (
        x509.CertificateBuilder()
        .subject_name(_named(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _private(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def make_authority(folder: Path) -> None:
    name = "Abhed broker CA"
    key, draft = _draft(name, 3650)
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        draft.issuer_name(_named(name))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    write_private(folder / AUTHORITY_KEY, _private(key))
    write_private(folder / AUTHORITY, certificate.public_bytes(_PEM))


def issue(folder: Path, name: str, days: int, hosts: list[str]) -> bytes:
    """A certificate and its key: the broker's if it has `hosts`, else a worker's."""
    try:
        authority = x509.load_pem_x509_certificate((folder / AUTHORITY).read_bytes())
        signer = serialization.load_pem_private_key((folder / AUTHORITY_KEY).read_bytes(), None)
        if not isinstance(signer, ec.EllipticCurvePrivateKey):
            raise ValueError("this CA was not made by `abhed broker init`")
        key, draft = _draft(name, days)
        if hosts:
            names = x509.SubjectAlternativeName(map(_alternative, hosts))
            draft = draft.add_extension(names, critical=False)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise SettingsError(f"Cannot issue a certificate from {folder}: {error}.") from None
    use = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
    parent = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = (
        draft.issuer_name(authority.subject)
        .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
        .add_extension(parent, critical=False)
        .sign(signer, hashes.SHA256())
    )
    return certificate.public_bytes(_PEM) + _private(key)


def _alternative(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
