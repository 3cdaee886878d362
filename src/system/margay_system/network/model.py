"""What the agent asks of an operating system."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn, Protocol

from ..settings.document import PRIVATE_NETWORKS

STACK = "margay"
FETCHER_ID = 60802
HTTPS = 443
# The ends of the fetcher's link, and their IPv4 and IPv6 addresses.
HOST_END, STACK_END = "fetch1", "fetch0"
HOST_ADDRESSES = tuple(str(network[1]) for network in PRIVATE_NETWORKS)
STACK_ADDRESSES = tuple(str(network[2]) for network in PRIVATE_NETWORKS)
DHCP_HOOK = Path(__file__).with_name("dhcp-hook.sh")


class Link(NamedTuple):
    mac: str
    has_link: bool
    # Not a VLAN, a bridge or the like.
    is_port: bool
    # With their prefix lengths, and without link-local ones.
    addresses: list[str]
    # Those of them that routers advertised.
    advertised: list[str]


class Route(NamedTuple):
    to: str
    via: str
    interface: str


class Listener(NamedTuple):
    version: int
    # None for any.
    host: str | None
    port: int


@dataclass
class Changes:
    """To one stack, in this order. What is to go may be gone, and what is to come may be there."""

    old_routes: list[Route] = field(default_factory=list)
    old_addresses: list[tuple[str, str]] = field(default_factory=list)
    old_vlans: list[str] = field(default_factory=list)
    # Ports that are to fall silent.
    old_ports: list[str] = field(default_factory=list)
    # These alone are known to be missing. Each is named PORT.ID.
    new_vlans: list[str] = field(default_factory=list)
    addresses: dict[str, list[str]] = field(default_factory=dict)
    routes: list[Route] = field(default_factory=list)


@dataclass(frozen=True)
class Policy:
    """All that the two firewalls depend on."""

    management_port: str | None
    management_addresses: list[str]
    autoconfigure: bool
    fetch_via_management: bool
    traffic: list[str]
    clients: list[str]
    # At most one for each IP version. Only these versions are routed.
    listeners: list[Listener]
    intercept_ports: list[str]
    reject_quic: bool
    has_default_route: bool
    # Segments of flows that other nodes own are passed on to them.
    passes_on: bool = False


class System(Protocol):
    """`inside` chooses the dataplane's stack over management's. A failure is a `Refusal` or an `OSError`."""

    def make_stack(self) -> None:
        """With the fetcher's link, unless they exist."""

    def execute_inside(self, command: list[str]) -> NoReturn: ...

    def within(self) -> list[str]:
        """Goes before a command that is to run in the dataplane's stack."""

    def census(self) -> object:
        """A JSON value that changes when a port comes or goes. It starts no process."""

    def links(self, inside: bool) -> dict[str, Link]: ...

    def advertised_addresses(self, port: str) -> list[str]:
        """Without their prefix lengths."""

    def rename(self, port: str, name: str) -> None: ...

    def move(self, port: str, inside: bool) -> None:
        """The port loses its addresses, and is left up."""

    def change(self, inside: bool, changes: Changes) -> None: ...

    def enforce(self, policy: Policy) -> None: ...

    def dhcp_client(self, port: str, hostname: str, folder: Path) -> list[str]:
        """A command that stays in the foreground and calls `DHCP_HOOK`."""

    def time_client(self, servers: list[str], folder: Path) -> list[str]:
        """A command that stays in the foreground."""
