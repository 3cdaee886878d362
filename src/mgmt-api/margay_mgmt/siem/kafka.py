"""Apache Kafka, over TLS. An event has arrived once every in-sync replica has it."""

import logging
import time
from typing import Any

import httpx
import orjson
from kafka import KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from margay_mgmt.siem.formats import Event, field
from margay_mgmt.siem.sender import TIMEOUT_SECONDS, Sender, Undelivered

_DEFAULT_PORT = 9093
_STEP_MILLIS = int(TIMEOUT_SECONDS * 1000 / 2)
_LONGEST_ANSWER = 8 << 20
# Any other refusal would meet every event, so it holds.
_FAULTS_OF_ONE_EVENT = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)

# It logs each attempt of an outage, in the broker's words. The destination's `last_error` has the cause.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


def broker_urls(url: str) -> list[str]:
    """`tls://a:9093,b:9093` names two."""
    first, *others = (part.strip() for part in url.split(","))
    return [first, *(other if "://" in other else f"tls://{other}" for other in others)]


class KafkaSender(Sender):
    _producer: Any = None
    _connections: "_Connections | None" = None

    def send(self, feed: str, events: list[Event]) -> list[str]:
        topic = f"{self.target.settings.index or 'margay'}-{feed}"
        try:
            return self._produce(topic, events)
        # ValueError is how the library refuses a broker's version, or an answer that it cannot read.
        except (errors.KafkaError, OSError, ValueError) as error:
            cause = self._explain(topic, error)
            self.close()
            raise Undelivered(cause) from error

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=0)
        elif self._connections:
            self._connections.client.close()
        self._producer = self._connections = None

    def _produce(self, topic: str, events: list[Event]) -> list[str]:
        self._producer = self._producer or self._connect()
        try:
            self._producer.partitions_for(topic)
        except errors.KafkaTimeoutError:
            raise errors.KafkaError(f"no broker leads {topic}. Does the topic exist?") from None
        receipts, rejected = [], []
        for event in events:
            try:
                receipts.append(self._producer.send(topic, orjson.dumps(event), str(field(event, "event.id")).encode()))
            except _FAULTS_OF_ONE_EVENT:
                rejected.append("it is larger than 1 MiB")
        give_up = time.monotonic() + TIMEOUT_SECONDS
        for receipt in receipts:
            try:
                receipt.get(timeout=max(give_up - time.monotonic(), 0))
            except _FAULTS_OF_ONE_EVENT:
                rejected.append(f"it is larger than {topic} allows")
        return rejected

    def _connect(self) -> Any:
        settings = self.target.settings
        brokers = [httpx.URL(url) for url in broker_urls(settings.url)]
        return _Producer(
            bootstrap_servers=[url.copy_with(port=url.port or _DEFAULT_PORT).netloc.decode() for url in brokers],
            client_id="margay",
            security_protocol="SASL_SSL" if settings.username else "SSL",
            ssl_context=self.target.tls,
            sasl_mechanism=settings.mechanism and settings.mechanism.upper(),
            sasl_plain_username=settings.username,
            sasl_plain_password=self.target.secret,
            acks="all",
            # A resend from the cursor is a new record to Kafka anyway. One request at a time keeps the order.
            enable_idempotence=False,
            max_in_flight_requests_per_connection=1,
            compression_type="gzip",
            batch_size=256 << 10,
            linger_ms=20,
            bootstrap_timeout_ms=_STEP_MILLIS,
            max_block_ms=_STEP_MILLIS,
            request_timeout_ms=_STEP_MILLIS,
            delivery_timeout_ms=_STEP_MILLIS * 3 // 2,
            reconnect_backoff_max_ms=1000,
            receive_message_max_bytes=_LONGEST_ANSWER,
            metrics_enabled=False,
            kafka_client=self._open_client,
        )

    def _open_client(self, **config: Any) -> Any:
        self._connections = _Connections(config)
        return self._connections.client

    def _explain(self, topic: str, error: Exception) -> str:
        if isinstance(error, errors.AuthorizationError):
            return f"this user may not write to {topic}"
        failures = self._connections.failures.copy() if self._connections else {}
        return "; ".join([*sorted(failures.values()), str(error).removeprefix("KafkaError: ")])


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """`close` calls this, and would give up with its thread still running if a record waits."""


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Keeps why a broker cannot be reached. The library only logs that, and reports a timeout."""

    def __init__(self, config: dict[str, Any]) -> None:
        loop = NetworkSelector(**config)
        super().__init__(loop, **config)
        self.client = KafkaNetClient(loop, self)
        self.failures: dict[object, str] = {}
        self._watched: dict[object, Any] = {}

    def get_connection(self, node_id: object, *arguments: Any, **options: Any) -> Any:
        if not self.bootstrapped and len(self.failures) >= len(self.cluster.bootstrap_brokers()):
            raise errors.KafkaError("no broker can be used")
        connection = super().get_connection(node_id, *arguments, **options)
        if self._watched.get(node_id) is not connection:
            self._watched[node_id] = connection
            broker = self.cluster.broker_metadata(node_id)
            connection.init_future.add_errback(self._note_failure, connection, f"{broker.host}:{broker.port}")
            connection.init_future.add_callback(self._note_success, node_id)
        return connection

    def _note_failure(self, connection: Any, address: str, error: Exception) -> None:
        was_signing_in = connection.sasl_enabled and connection.broker_version_data and not self.bootstrapped
        cause = str(error).removeprefix("KafkaConnectionError: ")
        if isinstance(error, errors.SaslAuthenticationFailedError):
            cause = "the credentials were refused"
        elif was_signing_in and isinstance(error, errors.KafkaConnectionError):
            # The library drops a refusal that arrives together with the close.
            cause = "the broker hung up at sign-in, which usually means that the credentials were refused"
        self.failures[connection.node_id] = f"{address}: {cause}"

    def _note_success(self, node_id: object, _: object) -> None:
        self.failures = {
            other: cause
            for other, cause in self.failures.items()
            if other != node_id and not self.cluster.is_bootstrap(other)
        }
