"""Secrets that the database must hold but not reveal."""

import base64
import secrets
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from margay_mgmt.core.paths import read_or_create
from margay_mgmt.core.problems import Problem

KEY_BYTES = 32
VERSION = "v1:"


class Vault:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._fernet = Fernet(base64.urlsafe_b64encode(self.keyed("vault")))

    @classmethod
    def from_file(cls, file: Path) -> "Vault":
        """Makes the key if the file is missing."""
        stored = read_or_create(file, f"{VERSION}{secrets.token_hex(KEY_BYTES)}\n".encode())
        try:
            key = bytes.fromhex(stored.decode().removeprefix(VERSION))
        except ValueError:
            key = b""
        if len(key) != KEY_BYTES:
            raise ValueError(f"{file} is damaged")
        return cls(key)

    def export(self) -> str:
        """The key, for a node that joins the fleet."""
        return self._key.hex()

    def seal(self, secret: str) -> str:
        return VERSION + self._fernet.encrypt(secret.encode()).decode()

    def open(self, sealed: str) -> str:
        try:
            return self._fernet.decrypt(sealed.removeprefix(VERSION)).decode()
        except InvalidToken:
            raise Problem(409, "secret_unreadable", "A stored secret has another key. Enter it again.") from None

    def keyed(self, purpose: str) -> bytes:
        """A key of 32 bytes that is the same for the same purpose."""
        return HKDF(SHA256(), KEY_BYTES, salt=None, info=purpose.encode()).derive(self._key)
