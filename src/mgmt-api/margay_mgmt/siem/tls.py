"""How a destination is verified, and how Margay proves itself to it."""

import secrets
import ssl
import tempfile

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes


def clean_certificates(pem: str) -> str:
    """The certificates in `pem` and nothing else: a key pasted with them must not be shown again."""
    try:
        certificates = x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        raise ValueError("this is not a certificate in PEM") from None
    return "".join(certificate.public_bytes(serialization.Encoding.PEM).decode() for certificate in certificates)


def client_context(ca: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    """Raises ValueError if the key is unreadable, or not the certificate's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if ca:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=ca)
    else:
        context.load_default_certs()
    if certificate and key:
        load_identity(context, certificate, _private_key(key))
    return context


def _private_key(pem: str) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("This is not an unencrypted private key in PEM.") from None


def load_identity(context: ssl.SSLContext, certificate: str, key: PrivateKeyTypes) -> None:
    # `ssl` reads keys only from files, so the file gets a passphrase that never leaves memory.
    passphrase = secrets.token_hex().encode()
    lock = serialization.BestAvailableEncryption(passphrase)
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate.encode())
        file.write(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock))
        file.flush()
        try:
            context.load_cert_chain(file.name, password=passphrase)
        except ssl.SSLError as error:
            raise ValueError(f"This key cannot be used with the certificate ({error.reason}).") from None
