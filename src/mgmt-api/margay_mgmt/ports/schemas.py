from typing import Literal

from pydantic import Field

from margay_mgmt.core.schemas import Reply

PortRole = Literal["inside", "outside", "management", "stack", "mirror", "loop_inside", "loop_outside", "balancer"]


class Port(Reply):
    name: str
    mac: str | None
    mtu: int
    link: bool
    held_down: bool = Field(description="Margay took it down, because the other port of its pair has no link.")
    speed_mbit: int | None
    addresses: list[str]
    usable: bool = Field(description="It is in the bridge, or could be.")
    pair: int | None = Field(description="Its place in bridge.pairs, from 0.")
    role: PortRole | None = Field(description="In force. The first two are the bridge's.")
    used_by: str | None = Field(None, description="The name of its stack, output, loop or virtual server.")
    present: bool = Field(True, description="False if it is configured, but gone or within its stack.")
    fault: str | None = Field(None, description="Why a mirror, loop or balancer port is not in use.")
    tied_mac: str | None = Field(None, description="The hardware address that a mirror port must have.")
    driver: str | None
    zero_copy: bool
    frames_in: int = Field(description="This and the next three are the interface's own totals.")
    frames_out: int
    bytes_in: int
    bytes_out: int


class PairState(Reply):
    inside: Port
    outside: Port


class BridgeState(Reply):
    state: Literal["off", "up", "degraded", "down"] = Field(description="Degraded: only some pairs have their links.")
    pairs: list[PairState]
    on_stop: Literal["closed", "open"]
    quic: Literal["pass", "reject"]
    counters: dict[str, int] = Field(description="The packet engine's, since the daemon started.")
