"""Keys and certificates, as PEM text."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TypedDict

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey
_PEM = serialization.Encoding.PEM
_KEY_INFO = serialization.PublicFormat.SubjectPublicKeyInfo
_CLOCK_SKEW = timedelta(hours=1)


class Pair(TypedDict):
    crt: str
    key: str


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def load_key(pem: str) -> PrivateKey:
    # Talos labels its PKCS #8 keys "ED25519 PRIVATE KEY".
    key = serialization.load_pem_private_key(pem.replace("ED25519 PRIVATE", "PRIVATE").encode(), None)
    if not isinstance(key, PrivateKey):
        raise ValueError("the key cannot sign certificates")
    return key


def key_pem(key: PrivateKey) -> str:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def public_pem(key: PrivateKey) -> str:
    return key.public_key().public_bytes(_PEM, _KEY_INFO).decode()


def _draft(subject: x509.Name, key: PrivateKey, lifetime: timedelta, *, ca: bool) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _signed(draft: x509.CertificateBuilder, key: PrivateKey, signer: PrivateKey) -> Pair:
    certificate = draft.sign(
        signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    )
    return {"crt": certificate.public_bytes(_PEM).decode(), "key": key_pem(key)}


def new_ca(common_name: str) -> Pair:
    key, name = new_key(), x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    return _signed(_draft(name, key, timedelta(days=3650), ca=True).issuer_name(name), key, key)


def client(ca: Pair, common_name: str, groups: Sequence[str], lifetime: timedelta) -> Pair:
    key = new_key()
    subject = x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        + [x509.NameAttribute(NameOID.COMMON_NAME, common_name)]
    )
    draft = (
        _draft(subject, key, lifetime, ca=False)
        .issuer_name(_certificate(ca["crt"]).subject)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
    )
    return _signed(draft, key, load_key(ca["key"]))


def _certificate(pem: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pem.encode())


def expiry(pem: str) -> datetime:
    return _certificate(pem).not_valid_after_utc


def fingerprint(pem: str) -> str:
    """The SHA-256 of a certificate's public key."""
    public = _certificate(pem).public_key().public_bytes(serialization.Encoding.DER, _KEY_INFO)
    return hashlib.sha256(public).hexdigest()


def belong_together(pair: Pair) -> bool:
    return _certificate(pair["crt"]).public_key() == load_key(pair["key"]).public_key()
