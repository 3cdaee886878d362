from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from margay_mgmt.ca.schemas import Encoded, KeyStore, Text
from margay_mgmt.core.schemas import Schema
from margay_mgmt.trust.schemas import Certificate

RootState = Literal["staged", "active", "previous", "retired"]
RootStep = Literal["answer", "activate", "retire"]
NodeState = Literal[
    "waiting", "requested", "signed", "staged", "canary", "active", "previous", "retired", "revoking", "revoked"
]
FleetRootFormat = Literal["pem", "der", "crl"]
# A certificate's own limit, which a node would otherwise be the first to meet.
ShortText = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x20\x7f-\x9f][^\x00-\x1f\x7f-\x9f]*$")]
Domain = Annotated[str, Field(max_length=253, pattern=r"^(\*?\.)?([\w-]+\.)*[A-Za-z][\w-]*\.?$")]


class NodeCa(BaseModel):
    node: str
    state: NodeState
    detail: str
    ca_id: str | None = Field(description="Its id under /ca, at that node.")
    serial: str | None


class FleetRoot(BaseModel):
    id: int
    source: Literal["own", "external"]
    state: RootState
    holder: str | None = Field(description="The node that keeps the root's key.")
    certificate: Certificate | None = Field(description="That of your own PKI comes with its first answer.")
    created_at: datetime
    rollout: int | None = Field(description="Its newest activation.")
    steps: list[RootStep] = Field(description="The steps that fit now.")
    warnings: list[str]
    nodes: list[NodeCa]


class ExternalRootOrder(Schema):
    organisation: ShortText | None = None
    algorithm: Literal["p256", "p384", "rsa2048", "rsa3072", "rsa4096"] | None = None
    exclude: Annotated[list[Domain], Field(max_length=1000)] | None = None
    node_token: Text | None = Field(default=None, description="The PKCS#11 token in which each node makes its key.")


class FleetRootOrder(ExternalRootOrder):
    common_name: ShortText | None = None
    days: Annotated[int, Field(ge=1, le=36525)] | None = None
    store: KeyStore | None = Field(default=None, description="Where this node keeps the root's key.")


class Answers(Schema):
    files: list[Encoded] = Field(min_length=1, max_length=128)


class FleetActivation(Schema):
    force: bool = Field(default=False, description="Start although some nodes have no CA under this root yet.")
