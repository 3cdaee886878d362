from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from margay_mgmt.core.schemas import Reply, Schema

RolloutKind = Literal["configuration", "firmware", "ca"]


class RolloutStep(Reply):
    node: str
    state: Literal["waiting", "running", "done", "failed", "passed_over", "skipped", "cancelled"]
    detail: str
    updated_at: datetime


class Rollout(Reply):
    id: int
    kind: RolloutKind
    target: str
    state: Literal["running", "done", "failed", "cancelled"]
    detail: str
    author: str | None
    started_at: datetime
    ended_at: datetime | None
    steps: list[RolloutStep] = Field(description="In the order of their turns.")


class RolloutRetry(Schema):
    allow_sensitive: bool = Field(
        False, description="An administrator's consent to turn on what a node has off, such as a plaintext output."
    )


class NodeSettings(BaseModel):
    node: str
    revision: int | None = Field(description="The last one that the node took; null if none yet.")
    in_step: bool = Field(description="Whether it last reported the fleet's newest revision, unchanged.")
    decrypting: bool | None = Field(description="As it last reported.")
    own: dict[str, JsonValue] = Field(description="Where it differs from the fleet's document. Null is the default.")


class NodeSettingsChange(Schema):
    own: dict[str, JsonValue] = Field(description="All of them, by names like `proxy.listen`.")
