from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from margay_mgmt.core.schemas import Name, Schema
from margay_mgmt.siem.tls import clean_certificates

type FeedName = Literal["flows", "audit", "alarms"]

Certificates = Annotated[str, Field(max_length=65536), AfterValidator(clean_certificates)]


class Settings(Schema):
    """All that may be shown of a destination."""

    name: Name
    kind: Literal["syslog", "splunk", "elasticsearch", "kafka"] = Field(
        description="`elasticsearch` also serves OpenSearch."
    )
    url: str = Field(
        max_length=1024,
        description="`tls://HOST[:6514]` for syslog, `tls://HOST[:9093][,HOST…]` for Kafka, else `https://HOST[:PORT][/PATH]`.",
    )
    enabled: bool = True
    feeds: list[FeedName] = Field(default=["flows", "audit", "alarms"], min_length=1, max_length=3)
    format: Literal["json", "cef"] = Field(default="json", description="CEF is for syslog only.")
    index: str | None = Field(
        default=None,
        pattern=r"^[a-z0-9][a-z0-9_.-]{0,99}$",
        description="Splunk's index, or what precedes `-FEED` in Elasticsearch's index or Kafka's topic (`margay`).",
    )
    username: str | None = Field(
        default=None, pattern=r"^[^:\x00-\x1f]{1,256}$", description="For Elasticsearch and Kafka."
    )
    mechanism: Literal["scram-sha-512", "scram-sha-256", "plain"] | None = Field(
        default=None, description="Kafka's SASL mechanism. With `username`, the first by default."
    )
    ca: Certificates | None = Field(default=None, description="PEM. Trusted instead of the system's roots.")
    client_certificate: Certificates | None = None


class DestinationInput(Settings):
    secret: str | None = Field(
        default=None,
        max_length=4096,
        description="Splunk's token; Kafka's password; Elasticsearch's password, or without `username` its API key. "
        "Left out, the stored one is kept; empty, it is removed.",
        json_schema_extra={"writeOnly": True},
    )
    client_key: str | None = Field(
        default=None,
        max_length=16384,
        description="PEM. Left out, the stored one is kept.",
        json_schema_extra={"writeOnly": True},
    )
    start: Literal["now", "oldest"] = Field(default="now", description="Where a newly chosen feed begins.")


class FeedProgress(Schema):
    feed: FeedName
    lag_events: int
    lag_seconds: float = Field(description="The age of the oldest event that waits.")
    delivered: int
    rejected: int = Field(description="Events that the destination will never take.")
    aged_out: int = Field(description="Events that left the log before they could be sent.")


class Destination(Settings):
    id: int
    has_secret: bool
    state: Literal["ok", "failing", "disabled"]
    lag_events: int
    lag_seconds: float
    last_delivery_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    progress: list[FeedProgress]


class DestinationTrial(Schema):
    ok: bool
    detail: str
    event_id: str = Field(description="The `event.id` to look for at the destination.")
