"""The keys and secrets of a box, as far as they show from outside."""

import hashlib

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from lab.guest_traffic import active_ca


def management_keys(guest):
    """Those that show before set-up."""
    return {
        "set-up code": guest.banner.setup_code,
        "console": _key_of(x509.load_der_x509_certificate(guest.certificate)),
        "CA": _key_of(x509.load_pem_x509_certificate(active_ca(guest))),
    }


def all_keys(guest, traffic):
    return management_keys(guest) | {"leaf": _key_of(x509.load_der_x509_certificate(traffic.exchange()[1]))}


def _key_of(certificate):
    key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(key).hexdigest()
