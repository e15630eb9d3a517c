"""Certificates for the servers and clients that muster sets up itself."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Identity:
    """A certificate and its private key, in PEM."""

    certificate: str
    key: str = field(repr=False)


def authority(name: str, *, lifetime: timedelta = LIFETIME) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _subject(name)
    draft = _draft(subject, key, lifetime, signs_others=True)
    return _sign(draft, key, subject, key)


def issue(
    authority: Identity,
    name: str,
    *,
    groups: Iterable[str] = (),
    hosts: Iterable[str] = (),
    lifetime: timedelta = LIFETIME,
) -> Identity:
    """A client certificate for the user `name` in `groups`. With `hosts`, it also serves them."""
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft(_subject(name, groups), key, lifetime, signs_others=False)
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    if addresses := [_address(host) for host in hosts]:
        uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = draft.add_extension(x509.SubjectAlternativeName(addresses), critical=False)
    draft = draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False)

    issuer = x509.load_pem_x509_certificate(authority.certificate.encode()).subject
    issuer_key = serialization.load_pem_private_key(authority.key.encode(), password=None)
    if not isinstance(issuer_key, ec.EllipticCurvePrivateKey):
        raise ValueError("the authority's key is not an elliptic curve key")
    return _sign(draft, key, issuer, issuer_key)


def _subject(name: str, groups: Iterable[str] = ()) -> x509.Name:
    parts = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*parts, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _address(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta, *, signs_others: bool
) -> x509.CertificateBuilder:
    """Python 3.13 verifies strictly, and wants every one of these extensions."""
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_others,
        crl_sign=signs_others,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=signs_others, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _sign(
    draft: x509.CertificateBuilder,
    key: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
) -> Identity:
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    draft = draft.issuer_name(issuer).add_extension(signer, critical=False)
    pem = serialization.Encoding.PEM
    # The "EC PRIVATE KEY" form, which Kubernetes also takes as a key that verifies tokens.
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return Identity(
        draft.sign(issuer_key, hashes.SHA256()).public_bytes(pem).decode(),
        key.private_bytes(pem, form, serialization.NoEncryption()).decode(),
    )
