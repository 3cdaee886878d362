from typing import Literal

from pydantic import Field

from margay_mgmt.core.schemas import Reply


class Health(Reply):
    status: Literal["ok"]


class Listener(Reply):
    kind: str
    address: str


class RoleStatus(Reply):
    role: str
    index: int
    pid: int | None
    ready: bool
    restarts: int
    cpu_seconds: float | None = Field(None, description="Of a worker, since it started. Its rate is the load.")


TlsPath = Literal["off", "unused", "kernel", "user_space"]


class KernelTls(Reply):
    available: bool
    engine: TlsPath = Field(description="Who encrypts. Off: not configured. Unused: no connection has shown it yet.")
    streaming: TlsPath
    sessions: int = Field(description="The keys that the kernel has taken since the daemon started.")
    counters: dict[str, int] = Field(description="The kernel's, under its own names.")


class Status(Reply):
    version: str
    node: str | None
    revision: int = Field(description="Counts the daemon's loads since it started. It is not a commit's number.")
    decrypting: bool
    mode: str | None
    warnings: list[str] | None
    draining: bool
    listeners: list[Listener]
    roles: list[RoleStatus]
    kernel_tls: KernelTls | None = None


class Counters(Reply):
    counters: dict[str, int] = Field(description="One that is missing is zero.")
    reasons: dict[str, int] = Field(description="Ended flows, by reason code.")
    rules: dict[str, int] = Field(description="Hits, by rule name.")
    open_flows: int


class Reason(Reply):
    code: str
    fault: str | None
    advice: str | None


class Check(Reply):
    name: str
    ok: bool
    detail: str | None = None


class SelfTest(Reply):
    ok: bool
    checks: list[Check]
