"""Requests and responses."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, IPvAnyAddress, StringConstraints

from margay_mgmt.configuration.typed import Document, RuleTable, TestTable
from margay_mgmt.core.schemas import Schema

LARGEST_NUMBER = 2**53
MAX_TABLES = 10_000
MAX_REPLAYED = 100_000

Comment = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
PolicyAction = Literal["inspect", "bypass", "block"]


class Revision(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    number: int
    node: str
    serial: int = Field(description="The daemon's own count; 0 for a seed.")
    kind: Literal["seed", "commit", "rollback", "bypass", "revert", "external"]
    state: Literal["applied", "pending", "confirmed", "reverted"]
    time: datetime
    author: str | None = Field(description="Null if the daemon acted alone.")
    comment: str
    sensitive: list[str]


class RevisionWithDocument(Revision):
    document: Document


class PendingConfirmation(BaseModel):
    revision: int
    deadline: datetime
    seconds_left: float = Field(description="By the box's clock. Count down from this, not from `deadline`.")


class DraftSummary(BaseModel):
    etag: str
    base: int = Field(description="The revision in force, which the draft always starts from.")
    changes: int = Field(description="How many changes its diff has; 0 if nothing is edited.")
    editors: list[str] = Field(description="Who has edited it, the latest last.")
    updated_at: datetime | None
    conflicts: list[str] = Field(description="Settings that also changed in force. The draft's value was kept.")
    returned_from: int | None = Field(description="A reverted revision whose edits came back into the draft.")


class ConfigStatus(BaseModel):
    revision: Revision
    managed: bool = Field(description="False until the first commit, while the daemon follows its file.")
    pending: PendingConfirmation | None
    draft: DraftSummary


class ConfigInForce(ConfigStatus):
    document: Document


class DraftWithDocument(DraftSummary):
    document: Document


class DraftCheck(BaseModel):
    etag: str
    warnings: list[str]
    sensitive: list[str] = Field(description="What only an administrator may commit.")
    locks_out: bool = Field(description="Whether `management.clients` would shut this caller out.")
    may_commit: bool = Field(description="Whether this caller has the rights that a commit needs.")


class CommitRequest(Schema):
    comment: Comment = ""
    confirm_seconds: int | None = Field(None, ge=1, le=3600, description="Revert unless confirmed within this time.")


class RollbackRequest(CommitRequest):
    allow_sensitive: bool = Field(
        False, description="An administrator's consent to bring back a plaintext output or a weaker protection."
    )


class Committed(BaseModel):
    revision: Revision
    pending: PendingConfirmation | None
    warnings: list[str]
    sensitive: list[str]
    draft: DraftSummary
    rollout: int | None = Field(None, description="In a fleet, the rollout that takes it to the other nodes.")


class PendingChoice(Schema):
    revision: int | None = Field(None, ge=1, le=LARGEST_NUMBER, description="Refuse if another one is pending.")


class BypassRequest(Schema):
    name: Word = Field(description="A name, or a pattern as in a list.")
    client: Word | None = Field(None, description="An address or a network; every client if left out.")
    expires: AwareDatetime | None = None
    note: Comment = ""
    proof: bool = Field(True, description="Whether the origin must show a valid certificate for the name.")


class BypassCommitted(Committed):
    rule: str


class DraftRule(BaseModel):
    name: str = Field(description="`rule N` for a rule that has none.")
    position: int = Field(description="From 1.")
    state: Literal["in_force", "changed", "added"]
    hits: int = Field(description="Flows that it decided since the daemon started.")
    rule: RuleTable


class RuleMove(Schema):
    position: int = Field(ge=1, le=MAX_TABLES)


class DraftTest(BaseModel):
    position: int = Field(description="From 1.")
    state: Literal["in_force", "changed", "added"]
    test: TestTable


class ExplainRequest(Schema):
    host: str = Field(min_length=1, max_length=2048, description="A name, an address, HOST:PORT or a URL.")
    client: IPvAnyAddress | None = None
    destination: IPvAnyAddress | None = None
    port: int | None = Field(None, ge=1, le=65535)
    vlan: int | None = Field(None, ge=0, le=4094)
    alpn: list[Word] = Field([], max_length=32)
    ja4: Word | None = None
    issuer: list[Annotated[str, StringConstraints(max_length=1024)]] = Field([], max_length=32)
    not_tls: bool = False
    draft: bool = Field(False, description="Ask about the draft, not the revision in force.")


class ExplainedList(BaseModel):
    name: str
    line: int
    inline: bool


class ExplainedAlternative(BaseModel):
    action: PolicyAction
    rule: str
    depends_on: list[str]


class ExplainedOverride(BaseModel):
    action: PolicyAction
    reason: str
    advice: str
    until: datetime | None = None


class Explanation(BaseModel):
    host: str
    port: int
    action: PolicyAction
    rule: str
    note: str | None
    needs_proof: bool
    mode: Literal["enforce", "observe"]
    unless: list[ExplainedAlternative]
    override: ExplainedOverride | None = None
    text: str
    list: ExplainedList | None


class ReplayRequest(Schema):
    since: AwareDatetime | None = Field(None, description="A day ago if left out.")
    flows: int = Field(MAX_REPLAYED, ge=1, le=MAX_REPLAYED, description="How many to read from the log at most.")
    limit: int = Field(200, ge=0, le=10_000, description="How many of the changed ones to list.")


class ReplayVerdict(BaseModel):
    action: PolicyAction
    rule: str


class ReplayTransition(BaseModel):
    before: ReplayVerdict
    after: ReplayVerdict
    count: int


class ReplayedFlow(ReplayTransition):
    client: str | None
    destination: str | None
    port: int
    name: str | None
    last_seen: datetime
    flow_id: int = Field(description="The newest of the `count` flows with these facts.")


class Replay(BaseModel):
    etag: str
    since: datetime
    flows: int
    changed: int = Field(description="Flows whose verdict would change.")
    distinct_changed: int = Field(description="How many `items` there would be without `limit`.")
    transitions: list[ReplayTransition] = Field(description="The 100 most frequent.")
    items: list[ReplayedFlow] = Field(description="The most frequent first.")
