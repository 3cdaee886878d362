from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from margay_mgmt.cluster.schemas import ClusterSettings
from margay_mgmt.core.schemas import Reply, Schema
from margay_mgmt.trust.schemas import Certificate

# The agent judges the values. These only bound them.
Word = Annotated[str, Field(max_length=300)]
Words = Annotated[list[Word], Field(max_length=256)]
Pem = Annotated[str, Field(max_length=128 * 1024)]


class SystemDisk(Reply):
    name: str
    bytes: int
    free_bytes: int


class SystemPort(Reply):
    name: str
    mac: str | None
    link: bool
    stack: Literal["management", "dataplane"]
    addresses: list[str]


class SystemNotice(Reply):
    kind: str = Field(description="Also the kind of its alarm.")
    detail: str
    time: datetime


class SystemStatus(Reply):
    hostname: str
    version: str
    platform: str
    time: datetime
    time_synchronised: bool
    uptime_seconds: float
    boot_id: str = Field(description="Another after each boot.")
    disks: list[SystemDisk]
    ports: list[SystemPort]
    notices: list[SystemNotice]


class SystemRoute(Schema):
    to: Word = Field(description="A network, such as `0.0.0.0/0`.")
    via: Word


Routes = Annotated[list[SystemRoute], Field(max_length=1024)]


class ManagementNetwork(Schema):
    port: Word | None = Field(default=None, description="The first if null.")
    dhcp: bool = True
    addresses: Words = Field(default=[], description="Each with its prefix length.")
    routes: Routes = []


class SystemDns(Schema):
    servers: Words = []
    search: Words = []


class SystemTime(Schema):
    servers: Words = []


class TrafficPort(Schema):
    name: Word
    vlan: int | None = None
    addresses: Words = []
    clients: bool = Field(default=False, description="It faces the clients, so its traffic is intercepted.")


class TrafficNetwork(Schema):
    ports: list[TrafficPort] = Field(default=[], max_length=1024)
    routes: Routes = []
    intercept_ports: list[int | Word] = Field(
        default=[], max_length=1024, description="TCP ports, and ranges such as `8000-8100`; all if empty."
    )
    reject_quic: bool = True
    fetch_via: Literal["management", "traffic"] = "management"


class SystemSettings(Schema):
    format: Literal[1] = 1
    hostname: Word = "margay"
    management: ManagementNetwork = ManagementNetwork()
    dns: SystemDns = SystemDns()
    time: SystemTime = SystemTime()
    traffic: TrafficNetwork = TrafficNetwork()
    cluster: ClusterSettings = ClusterSettings()


class PendingSettings(Reply):
    deadline: datetime = Field(description="When they revert, by the box's clock.")
    seconds_left: int


class SystemSettingsState(Reply):
    settings: SystemSettings
    serial: int
    pending: PendingSettings | None


class SystemSettingsChange(Schema):
    settings: SystemSettings = Field(description="All of them: what is left out gets its default.")
    base_serial: int = Field(description="The `serial` of the settings that were edited.")
    confirm_seconds: int | None = Field(default=None, ge=1, le=3600, description="Revert unless confirmed.")


class SystemSettingsConfirmation(Schema):
    serial: int


class FirmwareSlot(Reply):
    name: str
    version: str | None
    state: Literal["confirmed", "trial", "armed", "previous", "failed", "empty"]
    installed: datetime | None


class FirmwareFallback(Reply):
    """The release that last failed its trial."""

    slot: str
    version: str | None
    time: datetime


class FirmwareProgress(Reply):
    phase: Literal["writing", "checking", "arming"]
    done: int
    total: int


class Firmware(Reply):
    platform: str
    running: str
    on_trial: bool
    next_boot: str
    slots: list[FirmwareSlot]
    fallback: FirmwareFallback | None
    trusted_keys: list[str]
    progress: FirmwareProgress | None = Field(description="Of an install that is under way.")


class FirmwareInstalled(Reply):
    """The next boot tries it."""

    slot: str
    version: str


class ConsoleCertificate(Reply):
    uploaded: bool = Field(description="False for the box's own.")
    names: list[str] = Field(description="The host names and addresses that it is for.")
    chain: list[Certificate] = Field(description="As it is served, the box's certificate first.")


class ConsoleCertificateChange(Schema):
    certificate: Pem = Field(description="PEM: the certificate and its issuers, in any order.")
    key: Pem = Field(default="", description="PEM. It may be in `certificate` instead.")
    passphrase: str | None = Field(default=None, max_length=1024, description="Of an encrypted key.")
