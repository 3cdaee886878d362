"""What the flow log's routes take and return."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import BaseModel, Field, IPvAnyAddress

from margay_mgmt.core.schemas import Note, Reply, Schema

type FlowFacet = Literal["action", "reason", "outcome", "fault", "rule", "version", "post_quantum", "node"]
type FlowDimension = Literal[
    "name", "client", "action", "reason", "outcome", "fault", "rule", "version", "post_quantum", "node"
]
type FlowMeasure = Literal["flows", "bytes"]


class LogSettings(Schema):
    """Limits of the flow log, and what it leaves out. Privacy settings apply to flows logged from then on."""

    KEY: ClassVar[str] = "flow_log"

    max_days: int = Field(default=30, ge=1, le=3660)
    max_mib: int = Field(default=10240, ge=16, le=1 << 20)
    omit_bypassed_names: bool = False
    pseudonymise_clients: bool = False


class LogUsage(BaseModel):
    bytes: int
    partitions: int
    oldest: datetime | None
    newest: datetime | None
    sequence: int = Field(description="The last event taken from the spool.")
    lost: int = Field(description="Events that left the spool before they were read.")
    unreadable: int = Field(description="Events that were skipped as damaged.")


class FlowRow(BaseModel):
    id: int | None = Field(description="For `/flows/{id}`. Null in the list of open flows.")
    flow_id: str = Field(description="The daemon's id, for `DELETE /flows/open/{flow_id}`.")
    node: str | None
    time: datetime = Field(description="When the flow ended, or was last seen open.")
    start: datetime
    duration_ms: float
    open: bool
    client: str
    client_port: int
    name: str | None
    destination: str | None
    port: int | None
    action: str
    reason: str
    outcome: str
    fault: str | None
    rule: str | None
    version: str | None
    post_quantum: bool | None
    client_bytes: int
    origin_bytes: int


class FlowHandshake(Reply):
    version: str
    cipher: str
    curve: str | None
    resumed: bool


class FlowHello(BaseModel):
    server_name: str | None
    ja3: str | None
    ja4: str | None
    offered_protocols: list[str]


class FlowCertificate(BaseModel):
    subject: str
    issuer: str
    serial: str
    sha256: str
    not_before: str = Field(description="RFC 3339")
    not_after: str = Field(description="RFC 3339")


class FlowOutput(BaseModel):
    name: str
    bytes: int
    lost_bytes: int
    capped_bytes: int = Field(description="Beyond the output's `flow_bytes`. They are not lost.")


class FlowDetail(FlowRow):
    advice: str | None
    message: str | None
    ingress: str | None
    virtual_server: str | None
    backend: str | None
    vlan: int | None
    closed_by: str | None
    bypassed_for: str | None
    requested_host: str | None
    protocol: str | None
    revocation: str | None
    community_id: str | None
    list_name: str | None
    list_line: int | None
    notes: list[str]
    outputs: list[FlowOutput]
    loops: list[str] = Field(description="Those that it crossed, in the order of the client's bytes.")
    hello: FlowHello | None
    client_handshake: FlowHandshake | None
    origin_handshake: FlowHandshake | None
    origin_certificate: FlowCertificate | None
    forged_certificate: FlowCertificate | None
    event: dict[str, object] = Field(description="The whole event, in the Elastic Common Schema.")


class OpenFlows(BaseModel):
    items: list[FlowDetail]
    open: int = Field(description="All open flows, matching or not.")
    truncated: bool


class LiveFlows(BaseModel):
    """The data of one `flows` message of the live stream, oldest first."""

    items: list[FlowRow]
    skipped: int = Field(description="Flows, matching or not, that were passed over to keep up.")


class FlowSeriesGroup(BaseModel):
    """Each list has a value for each of the series' `times`."""

    key: str | None = Field(description="Null for flows without a value, and without `by`.")
    others: bool = Field(description="Whether this sums the groups that are too small to list.")
    flows: list[int]
    client_bytes: list[int]
    origin_bytes: list[int]


class FlowSeries(BaseModel):
    step_seconds: int
    estimated: bool
    times: list[datetime] = Field(description="The start of each period.")
    groups: list[FlowSeriesGroup]


class FlowLeader(BaseModel):
    key: str
    filter: str = Field(description="The term that selects these flows.")
    flows: int
    client_bytes: int
    origin_bytes: int


class FlowTop(BaseModel):
    items: list[FlowLeader]
    estimated: bool


class FilterField(BaseModel):
    name: str
    aliases: list[str]
    kind: str
    description: str
    values: list[str] = Field(description="All possible values, where they are few.")


class FilterFields(BaseModel):
    items: list[FilterField]


class Erasure(Schema):
    client: IPvAnyAddress = Field(description="An address, or a pseudonym.")
    note: Note = ""


class Erased(BaseModel):
    flows: int
