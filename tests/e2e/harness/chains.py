"""Certificates with any extension, and servers that present them in any order."""

import ipaddress
import secrets
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


def key_usage(*allowed):
    return x509.KeyUsage(**{usage: usage in allowed for usage in USAGES})


def general_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


@dataclass
class Holder:
    """A certificate and its key. Keywords of the methods go to certify()."""

    certificate: x509.Certificate
    key: object

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM)

    def authority(self, **options):
        return authority(issuer=self, **options)

    def server(self, *names, plain=(), **options):
        listed = [x509.SubjectAlternativeName(map(general_name, names))] if names else []
        return certify(issuer=self, plain=[*listed, *plain], **options)


def certify(issuer=None, critical=(), plain=(), key=None, days=(-1, 30), name=None):
    """`critical` and `plain` are extensions, of which the last of a kind counts."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name or secrets.token_hex(6))])
    start, end = (datetime.now(UTC) + timedelta(days=each) for each in days)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        *(subject, key.public_key(), x509.random_serial_number()),
    )
    builder = builder.not_valid_before(start).not_valid_after(end)
    marked = [(each, True) for each in critical] + [(each, False) for each in plain]
    for extension, is_critical in {pair[0].oid: pair for pair in marked}.values():
        builder = builder.add_extension(extension, is_critical)
    signer = issuer.key if issuer else key
    hashes_itself = isinstance(signer, ed25519.Ed25519PrivateKey)
    return Holder(builder.sign(signer, None if hashes_itself else hashes.SHA256()), key)


def authority(critical=(), **options):
    usual = [x509.BasicConstraints(True, None), key_usage("key_cert_sign")]
    return certify(critical=[*usual, *critical], **options)


def write_chain(folder, chain):
    """One file, with the first one's key and every certificate."""
    unprotected = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path = folder / f"{secrets.token_hex(4)}.pem"
    path.write_bytes(
        chain[0].key.private_bytes(PEM, *unprotected) + b"".join(each.pem for each in chain)
    )
    return path


def presenting(folder, chain):
    """The TLS context of a server that sends this chain, however weak."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.load_cert_chain(write_chain(folder, chain))
    return context
