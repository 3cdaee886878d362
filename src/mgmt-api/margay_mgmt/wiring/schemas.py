from typing import Literal

from pydantic import BaseModel, Field

from margay_mgmt.core.schemas import Name, Schema
from margay_mgmt.ports.schemas import Port

Assignable = Literal["management", "bridge", "mirror", "loop"]


class PortUse(BaseModel):
    role: Assignable | Literal["stack", "balancer"]
    name: str | None = Field(default=None, description="Of the output, loop or stack, or its first virtual server.")
    side: Literal["inside", "outside"] | None = None
    partner: str | None = Field(default=None, description="The other port of its pair or loop.")


class WiredPort(BaseModel):
    name: str
    interface: Port | None = Field(description="Null if the configuration names a port that the box lacks.")
    drafted: PortUse | None
    in_force: PortUse | None
    refusals: dict[str, str] = Field(description="Each role that it cannot be given now, with the reason.")


class Assignment(Schema):
    role: Assignable
    partner: Name | None = Field(None, description="For a bridge or a loop: the outside port. This one is the inside.")
    name: Name | None = Field(None, description="For a mirror or a loop: its name, if not the role's.")
