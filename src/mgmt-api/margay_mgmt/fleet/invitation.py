"""What a token carries, and the call with which a new node redeems it."""

import base64
import hashlib
import http.client
import ssl
from contextlib import closing
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from margay_mgmt.core.problems import Problem, ProblemDetails
from margay_mgmt.fleet.schemas import Enrolment, EnrolmentRequest, NodeUrl

PREFIX = "margay-join-1."
PATH = "/api/v1/fleet/enrolments"
CALL_SECONDS = 15
LONGEST_REPLY = 256 * 1024


class Invitation(BaseModel):
    url: NodeUrl
    # Of the certificate that the member at `url` serves.
    sha256: str
    secret: str

    @classmethod
    def from_token(cls, token: str) -> Self:
        """A token that a terminal or a mail has wrapped still works."""
        token = "".join(token.removeprefix("\ufeff").split())
        try:
            return cls.model_validate_json(base64.urlsafe_b64decode(token.removeprefix(PREFIX) + "=="))
        except ValueError:
            raise Problem(422, "invalid", "This is not a whole token for joining a fleet.", "token") from None

    def token(self) -> str:
        return PREFIX + base64.urlsafe_b64encode(self.model_dump_json().encode()).decode().rstrip("=")

    def redeem(self, name: str) -> Enrolment:
        try:
            status, body = self._post(EnrolmentRequest(secret=self.secret, name=name).model_dump_json())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Problem(422, "member_unreachable", f"{self.url} cannot be reached: {error}", "token") from None
        try:
            if status == http.HTTPStatus.OK:
                return Enrolment.model_validate_json(body)
            refusal = ProblemDetails.model_validate_json(body)
        except ValidationError:
            raise Problem(422, "member_unreachable", f"{self.url} does not answer as a node does.", "token") from None
        field = "name" if refusal.code == "name_taken" else "token"
        raise Problem(422, refusal.code, f"{self.url} refused: {refusal.detail}", field)

    def _post(self, body: str) -> tuple[int, bytes]:
        # The fingerprint takes the place of a CA and a name, and is compared before anything is sent.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        with closing(http.client.HTTPSConnection(urlsplit(self.url).netloc, timeout=CALL_SECONDS, context=tls)) as link:
            link.connect()
            if hashlib.sha256(link.sock.getpeercert(binary_form=True) or b"").hexdigest() != self.sha256:
                detail = f"{self.url} has another certificate than the token names, so the token was not sent."
                raise Problem(422, "wrong_certificate", detail, "token")
            link.request("POST", PATH, body, {"Content-Type": "application/json"})
            reply = link.getresponse()
            return reply.status, reply.read(LONGEST_REPLY)
