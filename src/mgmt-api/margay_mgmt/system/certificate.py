"""The console's own certificate. The API stores it, and the launcher hands it to nginx."""

import contextlib
import re
import ssl
import threading
import time
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from margay_mgmt.core import web
from margay_mgmt.core.context import Context
from margay_mgmt.core.paths import write_whole
from margay_mgmt.core.problems import Problem
from margay_mgmt.siem.tls import load_identity
from margay_mgmt.system.schemas import ConsoleCertificate, ConsoleCertificateChange
from margay_mgmt.trust import certificates

APPLY_SECONDS = 30
LONGEST_CHAIN = 10
KEY_BLOCK = re.compile(r"-----BEGIN ((?:[A-Z]+ )?PRIVATE KEY)-----.*?-----END \1-----", re.DOTALL)
UNREADABLE_EXTENSION = (x509.ExtensionNotFound, x509.UnsupportedGeneralNameType, *certificates.MALFORMED)

_turn = threading.Lock()


def describe(ctx: Context) -> ConsoleCertificate:
    chain = _served(ctx)
    names: list[str] = []
    with contextlib.suppress(*UNREADABLE_EXTENSION):
        found = chain[0].extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = [*found.get_values_for_type(x509.DNSName), *map(str, found.get_values_for_type(x509.IPAddress))]
    return ConsoleCertificate(uploaded=_is_uploaded(ctx), names=names, chain=list(map(certificates.describe, chain)))


def replace(ctx: Context, change: ConsoleCertificateChange) -> None:
    key = _key(change.key if change.key.strip() else change.certificate, change.passphrase)
    chain = _chain(change.certificate, key)
    _require_usable(chain, key)
    content = certificates.to_pem(chain) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    with _turn:
        before = _stored(ctx)
        _store(ctx, content)
        deadline = time.monotonic() + APPLY_SECONDS
        while _served(ctx) != chain:
            if time.monotonic() > deadline:
                _store(ctx, before)
                raise _refused("not_applied", "nginx did not take it. The launcher's output has the cause.")
            time.sleep(0.05)


def remove(ctx: Context) -> None:
    """The box's own comes back."""
    with _turn:
        uploaded = _served(ctx) if _is_uploaded(ctx) else None
        _store(ctx, None)
        deadline = time.monotonic() + APPLY_SECONDS
        while uploaded and _served(ctx) == uploaded and time.monotonic() < deadline:
            time.sleep(0.05)


def _served(ctx: Context) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates((ctx.folder / web.FOLDER / web.SERVED).read_bytes())
    except FileNotFoundError:
        raise Problem(404, "not_found", "This API was not started by margay-stack, so it has no certificate.") from None


def _is_uploaded(ctx: Context) -> bool:
    return certificates.to_pem(_served(ctx)) in (_stored(ctx) or b"")


def _stored(ctx: Context) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        return (ctx.folder / web.UPLOADED).read_bytes()
    return None


def _store(ctx: Context, content: bytes | None) -> None:
    try:
        if content is None:
            (ctx.folder / web.UPLOADED).unlink(missing_ok=True)
        else:
            write_whole(ctx.folder / web.UPLOADED, content)
    except OSError as error:
        raise Problem(507, "disk_full", f"The certificate cannot be stored: {error.strerror}.") from None


def _key(text: str, passphrase: str | None) -> PrivateKeyTypes:
    lines = re.sub(r"\r+\n?", "\n", text.encode("ascii", "ignore").decode()).split("\n")
    if not (block := KEY_BLOCK.search("\n".join(map(str.strip, lines)))):
        raise _refused("unreadable", "No private key in PEM was found.", "key")
    is_encrypted = "ENCRYPTED" in block[0][:80]
    if is_encrypted and not passphrase:
        raise _refused("passphrase_required", "The key is encrypted. Send its passphrase.", "passphrase")
    try:
        return load_pem_private_key(block[0].encode(), passphrase.encode() if is_encrypted and passphrase else None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if is_encrypted:
            raise _refused("wrong_passphrase", "The passphrase does not open the key.", "passphrase") from None
        raise _refused("unreadable", "The key is damaged, or of an unknown kind.", "key") from None


def _chain(text: str, key: PrivateKeyTypes) -> list[x509.Certificate]:
    """The key's certificate, then each one's issuer. The newest counts where there are two, and others are dropped."""
    try:
        found = sorted(certificates.read(text.encode()), key=lambda one: one.not_valid_after_utc, reverse=True)
    except Problem as problem:
        raise _refused(problem.code, problem.detail) from None
    chain = [one for one in found if _is_for(one, key)][:1]
    if not chain:
        raise _refused("key_mismatch", "The key does not belong to the certificate.", "key")
    while len(chain) < LONGEST_CHAIN and chain[-1].issuer != chain[-1].subject:
        if not (issuers := [one for one in found if one.subject == chain[-1].issuer and one not in chain]):
            break
        chain.append(issuers[0])
    return chain


def _is_for(certificate: x509.Certificate, key: PrivateKeyTypes) -> bool:
    with contextlib.suppress(*certificates.MALFORMED):
        return certificate.public_key() == key.public_key()
    return False


def _require_usable(chain: list[x509.Certificate], key: PrivateKeyTypes) -> None:
    """With a certificate that browsers refuse outright, nobody could come back to replace it."""
    leaf, now = chain[0], datetime.now(UTC)
    if leaf.not_valid_after_utc < now:
        raise _refused("expired", f"The certificate expired on {leaf.not_valid_after_utc:%Y-%m-%d}.")
    if leaf.not_valid_before_utc > now:
        start = f"{leaf.not_valid_before_utc:%Y-%m-%d %H:%M}"
        raise _refused("not_yet_valid", f"The certificate starts at {start} UTC; here it is {now:%Y-%m-%d %H:%M}.")
    is_rsa = isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048
    is_ecdsa = isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in ("secp256r1", "secp384r1")
    if not (is_rsa or is_ecdsa):
        raise _refused("unsuitable", "Browsers need RSA of 2048 bits or more, P-256 or P-384.", "key")
    with contextlib.suppress(*UNREADABLE_EXTENSION):
        if ExtendedKeyUsageOID.SERVER_AUTH not in leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value:
            raise _refused("unsuitable", "The certificate is not for servers: its extended key usage lacks serverAuth.")
    with contextlib.suppress(*UNREADABLE_EXTENSION):
        if not leaf.extensions.get_extension_for_class(x509.KeyUsage).value.digital_signature:
            raise _refused("unsuitable", "The certificate is not for servers: its key usage lacks digitalSignature.")
    try:
        load_identity(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificates.to_pem(chain).decode(), key)
    except ValueError as error:
        raise _refused("unsuitable", str(error)) from None


def _refused(code: str, detail: str, field: str = "certificate") -> Problem:
    return Problem(422, code, detail, field)
