"""What every kind of destination can do."""

import ssl
from abc import ABC, abstractmethod
from dataclasses import dataclass

from margay_mgmt.siem.formats import Event, field
from margay_mgmt.siem.schemas import Settings

TIMEOUT_SECONDS = 20.0


class Undelivered(Exception):
    """The destination is not taking events now. They are held, and sent again."""


@dataclass(frozen=True, repr=False)
class Target:
    settings: Settings
    secret: str | None
    tls: ssl.SSLContext
    node: str
    in_fleet: bool = False

    def host_of(self, event: Event) -> str:
        """In a fleet one node delivers the events of all."""
        return str((self.in_fleet and field(event, "observer.name")) or self.node)


class Sender(ABC):
    # Whether events are known to have arrived when `send` returns. If not, they are when `settle` returns.
    acknowledges = True

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def send(self, feed: str, events: list[Event]) -> list[str]:
        """Returns a reason for each event that the destination will never take. Raises `Undelivered`."""

    def secrets(self) -> list[str]:
        """Each form in which the secret is sent."""
        return [self.target.secret] if self.target.secret else []

    def check(self) -> None:
        """Raises `Undelivered` if what was sent and is not settled may be lost."""
        return

    def settle(self) -> None:
        """Returns once all that was sent has arrived. Raises `Undelivered`."""
        return

    @abstractmethod
    def close(self) -> None: ...
