"""What the cluster's agent asks of BIRD, keepalived or CARP, and of the operating system."""

import enum
from typing import Any, NamedTuple, Protocol

type Settings = dict[str, Any]


class Rank(enum.IntEnum):
    """Traffic goes to the nodes of the highest rank that there is. None withdraws, so some node always has it."""

    FAILING = 0
    DRAINING = 1
    SERVING = 2


class Hop(NamedTuple):
    """Where a segment that is not this node's goes next."""

    address: str
    # How many other nodes it may have to visit.
    peers: int


class Announcer(Protocol):
    """It starts at the lowest rank. A failure is a `Refusal` or an `OSError`."""

    def announce(self, rank: Rank) -> None:
        """Called several times a second. It also restarts what has died."""

    def demotion(self) -> list[str]:
        """A command that sets the lowest rank without the agent."""

    def sessions(self) -> list[dict[str, str]]: ...

    def stop(self) -> None: ...


class Host(Protocol):
    def pass_on(self, hops: dict[int, Hop], service_addresses: list[str]) -> None:
        """`hops` are by IP version. Without any, the rules are removed."""

    def hold(self, address: str) -> None:
        """Puts it on the loopback interface, unless it is there."""

    def release(self, address: str) -> None: ...

    def has_link(self, interface: str) -> bool: ...


def version_of(address: str) -> int:
    return 6 if ":" in address else 4
