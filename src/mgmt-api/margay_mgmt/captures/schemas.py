from datetime import datetime
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from margay_mgmt.core.schemas import Reply, Schema

MAX_TERMS = 256


def _network(text: str) -> str:
    try:
        return str(ip_network(text.strip(), strict=False))
    except ValueError:
        raise ValueError("Expected an address or a network, like 10.1.0.0/16") from None


Term = Annotated[str, Field(min_length=1, max_length=255)]
Network = Annotated[Term, AfterValidator(_network)]


class Capture(BaseModel):
    name: str
    bytes: int
    modified: datetime
    growing: bool = Field(description="Margay is writing to this file.")


class CaptureFilter(Schema):
    """A flow must match each of these that is not empty."""

    clients: list[Network] = Field([], max_length=MAX_TERMS, description="Addresses or networks.")
    destinations: list[Network] = Field([], max_length=MAX_TERMS, description="Addresses or networks.")
    ports: list[Annotated[int, Field(ge=1, le=65535)]] = Field([], max_length=MAX_TERMS)
    names: list[Term] = Field([], max_length=MAX_TERMS, description="As lines of a list, like `.example.com`.")


class CaptureRequest(Schema):
    filter: CaptureFilter = CaptureFilter()
    max_bytes: int = Field(100_000_000, ge=4096, le=1 << 30, description="It ends when its file has this size.")
    seconds: int = Field(60, ge=1, le=3600, description="It ends after this long.")


class OnDemandCapture(Reply):
    id: str
    state: Literal["running", "done"]
    file: str = Field(description="Its name under /captures.")
    bytes: int
    filter: CaptureFilter
    max_bytes: int
    seconds: int
    started: datetime
    stopped_by: Literal["request", "bytes", "time", "error"] | None
    error: str | None = None


class CaptureStatus(Reply):
    capture: OnDemandCapture | None = Field(description="The latest since the daemon started.")
