from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from margay_mgmt.configuration import generated
from margay_mgmt.configuration.schemas import Comment
from margay_mgmt.configuration.typed import DescribedBy, Patch
from margay_mgmt.core.schemas import Reply, Schema

ServerTable = Annotated[Patch, DescribedBy(generated.VirtualServer)]
PoolTable = Annotated[Patch, DescribedBy(generated.Pool)]
BackendTable = Annotated[Patch, DescribedBy(generated.Backend)]
BackendState = Literal["active", "drain", "disabled"]


class BackendStatus(Reply):
    address: str
    state: BackendState
    weight: int
    emergency: bool
    healthy: bool | None = Field(description="Null if it is not checked, or not yet. It then counts as healthy.")
    since: datetime | None = Field(description="When `healthy` last changed.")
    detail: str | None = Field(description="Why its checks fail.")
    connections: int = Field(description="Open now.")
    total: int = Field(description="Connections since the daemon started.")


class PoolStatus(Reply):
    name: str
    state: Literal["up", "degraded", "down"] = Field(description="Degraded: some of its active backends are down.")
    backends: list[BackendStatus]


class VirtualServerStatus(Reply):
    name: str
    kind: Literal["dsr", "tls", "stream"]
    listen: str
    pool: str | None
    state: Literal["up", "degraded", "down", "off"]
    detail: str | None = Field(description="Why it is degraded or down.")


class BalancerStatus(Reply):
    virtual_servers: list[VirtualServerStatus]
    pools: list[PoolStatus]


class _InDraft(BaseModel):
    name: str
    state: Literal["in_force", "changed", "added", "removed"] = Field(
        description="The draft, against what is in force."
    )


class DraftVirtualServer(_InDraft):
    virtual_server: ServerTable
    in_force: VirtualServerStatus | None


class DraftPool(_InDraft):
    pool: PoolTable
    used_by: list[str] = Field(description="The draft's virtual servers that name it.")
    in_force: PoolStatus | None


class BackendSwitch(Schema):
    state: BackendState
    comment: Comment = ""


class VirtualServerSwitch(Schema):
    enabled: bool
    comment: Comment = ""


class Switched(BaseModel):
    changed: bool = Field(description="False if it was so already. Nothing is committed then.")
    revision: int = Field(description="The one in force now.")
    warnings: list[str]
