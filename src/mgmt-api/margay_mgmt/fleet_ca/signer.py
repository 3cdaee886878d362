"""This node's signer, as the fleet's CA sees it."""

import base64
import hashlib
from typing import Any

from margay_mgmt.ca import service as ca
from margay_mgmt.core.context import Context


class Signer:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._look()

    def change(self, action: str, **fields: Any) -> dict[str, Any]:
        reply = ca.ask(self._ctx, action, **fields)
        self._look()
        return reply

    def stage(self, ca_id: str) -> str | None:
        return self.by_id[ca_id]["stage"] if ca_id in self.by_id else None

    def active(self) -> str:
        return next(ca_id for ca_id in self.by_id if self.stage(ca_id) == "active")

    def pending(self, common_name: str) -> str | None:
        """The id of the request with that name."""
        requests = (one for one in self.by_id.values() if one["stage"] == "pending")
        return next((one["id"] for one in requests if one["subject"].endswith(f"CN={common_name}")), None)

    def publishes(self, ca_id: str, crl: bytes) -> bool:
        return self._crls.get(ca_id) == hashlib.sha256(crl).hexdigest()

    def newest_crl(self, ca_id: str, known: bytes | None) -> bytes | None:
        if ca_id not in self._crls or (known and self.publishes(ca_id, known)):
            return known
        return ca.export(self._ctx, ca_id, "crl")

    def request(self, request_id: str) -> str:
        return ca.export(self._ctx, request_id, "csr").decode()

    def _look(self) -> None:
        status = ca.ask(self._ctx, "fleet_status")
        self.by_id: dict[str, dict[str, Any]] = {
            one["id"]: one for one in status["authorities"] + status["fleet_roots"]
        }
        self._crls: dict[str, str] = status["crls"]


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
