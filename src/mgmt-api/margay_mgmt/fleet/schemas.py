import ipaddress
import re
import ssl
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, ValidationInfo, field_validator

from margay_mgmt.core.membership import KEY_PATTERN, Login
from margay_mgmt.core.schemas import Reply, Schema

_HOST_NAME = re.compile(r"[A-Za-z0-9_]([A-Za-z0-9_.-]{0,252})")


def _host(text: str) -> str:
    if not _HOST_NAME.fullmatch(text):
        try:
            ipaddress.IPv6Address(text.replace("%", " "))
        except ValueError:
            raise ValueError("Give one host name or IP address, without a port") from None
    return text


def node_url(text: str) -> str:
    text = text.strip().removesuffix("/")
    parts = urlsplit(text)
    if text != f"https://{parts.netloc}" or "@" in text or not parts.hostname or parts.port == 0:
        raise ValueError("Give https://HOST or https://HOST:PORT")
    _host(parts.hostname)
    return text


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


NodeName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
NodeUrl = Annotated[str, StringConstraints(max_length=300), AfterValidator(node_url)]
Identifier = Annotated[str, StringConstraints(min_length=1, max_length=63)]
NodeState = Literal["up", "unreachable", "revoked"]
NodeOrder = Literal["drain", "rejoin"]


class FleetDatabase(Schema):
    host: Annotated[str, AfterValidator(_host)] = Field(description="As every node reaches it.")
    port: int = Field(5432, ge=1, le=65535)
    name: Identifier
    user: Identifier = Field(description="It owns the database and has CREATEROLE. Its password is not kept.")
    password: str = Field(max_length=1000, repr=False)
    ca: str | None = Field(
        None,
        max_length=100_000,
        validate_default=True,
        description="PEM. It must vouch for `host`. Only loopback may go without TLS.",
    )

    @field_validator("ca")
    @classmethod
    def _check_ca(cls, pem: str | None, others: ValidationInfo) -> str | None:
        if not (pem := pem and pem.removeprefix("\ufeff").replace("\r\n", "\n").strip()):
            if not _is_loopback(others.data.get("host", "localhost")):
                raise ValueError("A database on another machine needs TLS: give the certificate of its CA")
            return None
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ssl.SSLError, TypeError):
            raise ValueError("This is not a PEM certificate") from None
        if "PRIVATE KEY" in pem:
            raise ValueError("Give the certificate without its key")
        return pem + "\n"


class FleetFounding(Schema):
    database: FleetDatabase
    name: NodeName | None = Field(None, description="This node's. By default it keeps the one that it has.")
    url: NodeUrl | None = Field(None, description="Where other nodes reach this one. By default, as this request did.")


class NewJoinToken(Schema):
    expires_minutes: int = Field(60, ge=1, le=1440)
    url: NodeUrl | None = Field(None, description="Where the new node reaches this one, if not at its usual `url`.")


class IssuedJoinToken(Reply):
    token: str = Field(description="It is shown once, and admits one node.")
    expires_at: datetime


class FleetJoining(Schema):
    token: str = Field(max_length=2000, repr=False)
    name: NodeName = Field(description="This node's. No other may have had it.")
    url: NodeUrl | None = Field(None, description="Where other nodes reach this one. By default, as this request did.")
    discard_flow_log: bool = Field(False, description="Needed if this box has logged flows. They are deleted.")


class EnrolmentRequest(Schema):
    secret: str = Field(max_length=200, repr=False)
    name: NodeName


class Enrolment(Reply):
    database: Login
    owner: str = Field(pattern=r"^[a-z0-9_]+$")
    vault_key: str = Field(pattern=KEY_PATTERN, repr=False)
    pseudonym_key: str = Field(pattern=KEY_PATTERN, repr=False)


class NodeReport(Reply):
    """What a node last said of itself. A field is null if the part that knows it did not answer."""

    version: str | None = None
    revision: int | None = Field(None, description="The number of the revision in force there.")
    decrypting: bool | None = None
    open_flows: int | None = None
    cluster: str | None = Field(None, description="The `state` of its `GET /cluster`.")


class FleetNodeInfo(NodeReport):
    name: str
    url: str
    state: NodeState
    joined_at: datetime
    last_seen: datetime
    revoked_at: datetime | None
    alarms: int = Field(description="How many are up.")
    ordered: NodeOrder | None = Field(description="What it was told to do, and has not done yet.")


class FleetInfo(Reply):
    member: bool
    node: str = Field(description="The one that answers.")
    database: str | None = Field(description="HOST:PORT/NAME")
    nodes: list[FleetNodeInfo]
