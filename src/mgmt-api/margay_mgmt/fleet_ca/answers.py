"""The certificates that the organisation's own PKI made of the nodes' requests."""

import base64
import binascii

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from margay_mgmt.core.problems import Problem
from margay_mgmt.trust import certificates

LONGEST_CHAIN = 16
MOST_CERTIFICATES = 512


def read(files: list[str]) -> list[x509.Certificate]:
    """The longest-lived first, so that a renewal wins."""
    found: list[x509.Certificate] = []
    for index, file in enumerate(files):
        try:
            found += certificates.read(base64.b64decode("".join(file.split()), validate=True))
        except (binascii.Error, ValueError):
            raise Problem(422, "unreadable", f"File {index + 1} is not base64.", field=f"files.{index}") from None
        except Problem as problem:
            raise Problem(422, problem.code, f"File {index + 1}: {problem.detail}", field=f"files.{index}") from None
    if len(found := list(dict.fromkeys(found))) > MOST_CERTIFICATES:
        raise Problem(422, "too_many_certificates", f"The files hold over {MOST_CERTIFICATES} certificates.", "files")
    return sorted(found, key=lambda certificate: certificate.not_valid_after_utc, reverse=True)


def chain_for(csr: str, pool: list[x509.Certificate]) -> list[x509.Certificate]:
    """From the request's certificate up to its root, or nothing if `pool` has none. The signer judges the rest."""
    key = x509.load_pem_x509_csr(csr.encode()).public_key()
    chain = [one for one in pool if _has_key(one, key)][:1]
    while chain and not _has_signed(chain[-1], chain[-1]):
        issuers = [one for one in pool if one not in chain and _has_signed(one, chain[-1])]
        if not issuers or len(chain) > LONGEST_CHAIN:
            missing = chain[-1].issuer.rfc4514_string()
            raise Problem(422, "incomplete_chain", f"The certificate of {missing} is not among the files.", "files")
        # A root comes before its cross-signed twin.
        chain.append(min(issuers, key=lambda one: one.subject != one.issuer))
    return chain


def _has_key(certificate: x509.Certificate, key: object) -> bool:
    try:
        return certificate.public_key() == key
    except certificates.MALFORMED:
        return False


def _has_signed(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    # An old root may have signed itself with SHA-1, which is not checked any more and matters to no client.
    if issuer == certificate:
        return issuer.subject == issuer.issuer
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, *certificates.MALFORMED):
        return False
    return True
