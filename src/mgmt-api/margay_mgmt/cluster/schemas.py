from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from margay_mgmt.core.schemas import Reply, Schema

# The agent judges the values. These only bound them.
Word = Annotated[str, Field(max_length=300)]
Words = Annotated[list[Word], Field(max_length=256)]
ClusterMode = Literal["off", "bgp", "vrrp"]


class BgpNeighbor(Schema):
    model_config = ConfigDict(serialize_by_alias=True)

    address: Word
    remote_as: int = Field(alias="as")
    password: Word | None = Field(default=None, description="Shown as `********`, which keeps the stored one.")


class BgpSettings(Schema):
    local_as: int | None = None
    router_id: Word | None = Field(default=None, description="Written as an IPv4 address; another on each node.")
    neighbors: list[BgpNeighbor] = Field(default=[], max_length=256)
    prefixes: Words = Field(default=[], description="The networks whose traffic the routers are to send here.")
    bfd: bool = True


class VrrpSettings(Schema):
    interface: Word | None = None
    id: int = Field(default=1, description="1 to 255, and the same on both nodes.")
    priority: int = Field(default=40, description="1 to 80. Of two serving nodes, the higher has the addresses.")
    addresses: Words = Field(default=[], description="Without a prefix length.")


class ClusterSettings(Schema):
    mode: ClusterMode = "off"
    peers: Words = Field(default=[], description="The nodes' own addresses on the network that they share.")
    service_addresses: Words = Field(default=[], description="Addresses that every node answers on.")
    watch_ports: Words = Field(default=[], description="The node is failing while one of these has no link.")
    self_test_seconds: int = 30
    bgp: BgpSettings = BgpSettings()
    vrrp: VrrpSettings = VrrpSettings()


class ClusterSession(Reply):
    neighbor: str = Field(description="A BGP neighbor, or an address of the pair.")
    state: str = Field(description="BGP's, such as `established`; or `master` or `backup`.")


class ClusterPeer(Reply):
    address: str
    reachable: bool


class ClusterStatus(Reply):
    mode: ClusterMode
    state: Literal["off", "serving", "draining", "drained", "failing"]
    healthy: bool = Field(default=True, description="False with a fault, which a drain hides from `state`.")
    detail: str
    open_flows: int = 0
    sessions: list[ClusterSession] = []
    peers: list[ClusterPeer] = []
