"""A real Kafka on loopback: one process that is broker and KRaft controller."""

import contextlib
import json
import os
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from lab.process import DEADLINE, Background, free_port, run, wait_for

USER, PASSWORD = "margay", "kafka password 4471"
_MODULES = "org.apache.kafka.common.security"


class Kafka:
    """`settings` are for its SASL port, and `mutual_url` asks for a client certificate. The tests use a third."""

    def __init__(self, folder, root, identity):
        folder.mkdir(exist_ok=True)
        self._folder, self._properties = folder, folder / "server.properties"
        ports = {name: free_port() for name in ("SASL_SSL", "SSL", "PLAINTEXT", "CONTROLLER")}
        self._direct = f"127.0.0.1:{ports['PLAINTEXT']}"
        self.mutual_url = f"tls://127.0.0.1:{ports['SSL']}"
        self.settings = {"kind": "kafka", "url": f"tls://127.0.0.1:{ports['SASL_SSL']}", "ca": root.pem.decode()}
        self.settings |= {"username": USER, "secret": PASSWORD}
        self._configure(ports, root, identity)
        users = [f'--add-scram=SCRAM-SHA-{bits}=[name={USER},password="{PASSWORD}"]' for bits in (256, 512)]
        cluster = ["--cluster-id=bWFyZ2F5LXRlc3Qta2FmYQ", "--config", self._properties]
        run(*_java("kafka.tools.StorageTool"), "format", *cluster, *users)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.broker = Background([*_java("kafka.Kafka"), self._properties], self._folder / "kafka.log")

    def kill(self):
        self.broker.process.kill()
        self.broker.process.wait()

    def wait_ready(self):
        def has_started():
            assert self.broker.process.poll() is None, self.broker.output()[-4000:]
            return "Kafka Server started" in self.broker.output()

        wait_for(has_started, "Kafka", 8 * DEADLINE, interval=0.2)
        return self

    def create_topic(self, name, partitions=1, configs=None):
        with contextlib.closing(KafkaAdminClient(bootstrap_servers=self._direct)) as admin:
            admin.create_topics(
                {name: {"num_partitions": partitions, "replication_factor": 1, "configs": configs or {}}}
            )

    def records(self, topic):
        """All that the topic holds."""
        with contextlib.closing(KafkaConsumer(bootstrap_servers=self._direct)) as consumer:
            numbers = wait_for(lambda: consumer.partitions_for_topic(topic), f"the topic {topic}", interval=0.2)
            partitions = [TopicPartition(topic, number) for number in numbers]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            count, found = sum(consumer.end_offsets(partitions).values()), []

            def has_all():
                found.extend(record for batch in consumer.poll(200).values() for record in batch)
                return len(found) >= count

            wait_for(has_all, f"the records of {topic}")
            return found

    def events(self, topic):
        return [json.loads(record.value) for record in self.records(topic)]

    def _configure(self, ports, root, identity):
        keystore = self._folder / "identity.pem"
        keystore.write_bytes(identity.key_file.read_bytes() + identity.pem)
        sasl = "listener.name.sasl_ssl.{}.sasl.jaas.config".format
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": "SASL_SSL:SASL_SSL,SSL:SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "log.dirs": self._folder / "data",
            "log.cleaner.dedupe.buffer.size": 2 << 20,
            "auto.create.topics.enable": "false",
            # After a kill, the controller waits this long for the broker that it knew.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": root.cert_file,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            sasl("plain"): f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
            sasl("scram-sha-256"): f"{_MODULES}.scram.ScramLoginModule required;",
            sasl("scram-sha-512"): f"{_MODULES}.scram.ScramLoginModule required;",
        }
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


def _java(main):
    jars = Path(os.environ["MARGAY_CACHE"], "kafka")
    assert jars.is_dir(), "Kafka is missing: run build/setup.sh kafka"
    return ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{jars}/*", main]
