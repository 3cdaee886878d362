from typing import Annotated, Literal

from pydantic import BaseModel, Field

from margay_mgmt.configuration import generated
from margay_mgmt.configuration.typed import DescribedBy, Patch
from margay_mgmt.core.schemas import Reply

OutputTable = Annotated[Patch, DescribedBy(generated.Output)]
LoopTable = Annotated[Patch, DescribedBy(generated.Loop)]


class OutputStatus(Reply):
    name: str
    kind: Literal["file", "port", "vxlan", "pcap_over_ip", "loop"]
    group: str | None = None
    state: Literal["up", "down", "off"]
    detail: str | None = Field(None, description="Why it is down.")
    flows: int = Field(description="This and the next three are totals since the daemon started.")
    bytes: int
    lost_bytes: int
    dropped_flows: int = Field(description="Of a loop: the flows that its IPS stopped.")
    round_trip_micros: int | None = Field(None, description="Of a loop's heartbeat.")


class _Drafted(BaseModel):
    name: str
    state: Literal["in_force", "changed", "added", "removed"] = Field(
        description="The draft, against what is in force."
    )
    used_by: list[str] = Field(description="The draft's rules that name it or its group.")
    in_force: OutputStatus | None


class DraftOutput(_Drafted):
    output: OutputTable


class DraftLoop(_Drafted):
    loop: LoopTable


class TestFlow(Reply):
    marker: str = Field(description="The flow is `GET /MARKER`, from 192.0.2.1 to 192.0.2.2:80.")
