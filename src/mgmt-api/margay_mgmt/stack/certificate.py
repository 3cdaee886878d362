"""The certificate that nginx serves."""

import ipaddress
import os
import re
import socket
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from margay_mgmt.core.paths import write_whole
from margay_mgmt.stack.programs import CannotStart

SUBJECT = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Margay management (self-signed)")])
# Apple's systems refuse more than 825 days, even of a certificate that the user trusts.
LIFETIME = timedelta(days=820)
RENEW_BEFORE = timedelta(days=30)
LONGEST_UPLOAD = 1024 * 1024


def ensure(certificate_file: Path, key_file: Path, address: str) -> x509.Certificate:
    """Makes a self-signed one if there is none, or if ours is about to expire. An operator's own is never replaced."""
    if certificate_file.exists():
        try:
            certificate = x509.load_pem_x509_certificate(certificate_file.read_bytes())
        except ValueError:
            raise CannotStart(f"{certificate_file} is not a PEM certificate; delete it to get a new one") from None
        if certificate.subject != SUBJECT or certificate.not_valid_after_utc - datetime.now(UTC) > RENEW_BEFORE:
            return certificate
        certificate_file.unlink()  # a crash must not leave it beside the new key
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _self_signed(key, address)
    pem = serialization.Encoding.PEM
    write_whole(key_file, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_whole(certificate_file, certificate.public_bytes(pem))
    return certificate


def read_upload(file: Path) -> bytes | None:
    """The API wrote it, and may have fewer rights than we do: a link or a pipe is not opened for it."""
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise ValueError(f"{file} is not a file")
        return os.read(descriptor, LONGEST_UPLOAD)
    finally:
        os.close(descriptor)


def _self_signed(key: ec.EllipticCurvePrivateKey, address: str) -> x509.Certificate:
    hosts = {"localhost", *filter(re.compile(r"[A-Za-z0-9.-]+").fullmatch, [socket.gethostname()])}
    addresses = [ipaddress.ip_address(text) for text in sorted({"127.0.0.1", "::1", address})]
    names = [*map(x509.DNSName, sorted(hosts)), *(x509.IPAddress(ip) for ip in addresses if not ip.is_unspecified)]
    start = datetime.now(UTC) - timedelta(days=1)
    return (
        x509.CertificateBuilder(SUBJECT, SUBJECT, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
