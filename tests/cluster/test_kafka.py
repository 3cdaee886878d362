"""Kafka as a fleet's destination, and restarts of the broker and the database under load."""

import contextlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import pytest

from lab.client import round_trip
from lab.fleet import OWNER_PASSWORD, open_fleet
from lab.kafka import PASSWORD, Kafka
from lab.origin import Origin, echo, server_context
from lab.pki import Identity
from lab.process import DEADLINE, free_port, wait_for
from lab.reports import DAEMONS
from lab.resources import ok
from lab.support import found_in, parts_of
from margay_mgmt.fleet.invitation import Invitation
from margay_mgmt.siem import tls
from margay_mgmt.siem.kafka import KafkaSender
from margay_mgmt.siem.schemas import Settings
from margay_mgmt.siem.sender import Target

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def starting_kafka(tmp_path_factory, root, identity):
    with Kafka(tmp_path_factory.mktemp("kafka"), root, identity) as broker:
        yield broker


@pytest.fixture(scope="module")
def fleet(starting_kafka, tmp_path_factory, root):
    with open_fleet(tmp_path_factory.mktemp("fleet"), 2, {"workers": 1}, roots=root.cert_file) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def kafka(starting_kafka, fleet):
    starting_kafka.wait_ready().create_topic("trials-audit")
    return starting_kafka


@pytest.fixture
def admin(request, fleet):
    request.node.stash[DAEMONS] = fleet.nodes
    return fleet.nodes[0].admin


@pytest.fixture
def trial(admin, kafka):
    """Sends a test event with these changes to good settings."""

    def trial(**changes):
        body = {"name": "trial", "feeds": ["audit"], "index": "trials", "enabled": False} | kafka.settings | changes
        path = f"/destinations/{ok(admin.post('/destinations', json=body))['id']}"
        try:
            return ok(admin.post(f"{path}/test"))
        finally:
            ok(admin.delete(path))

    return trial


def open_sender(kafka, index):
    settings = {key: value for key, value in kafka.settings.items() if key != "secret"}
    settings = Settings(name="direct", index=index, mechanism="plain", **settings)
    return contextlib.closing(
        KafkaSender(Target(settings, PASSWORD, tls.client_context(settings.ca, None, None), "box"))
    )


def test_each_way_to_sign_in_delivers(trial, kafka, root):
    client = root.client()
    proof = {"client_certificate": client.pem.decode(), "client_key": client.key_file.read_text()}
    trials = [trial(mechanism=mechanism) for mechanism in (None, "scram-sha-256", "plain")]
    trials.append(trial(url=kafka.mutual_url, username=None, secret=None, **proof))
    trials.append(trial(url=f"tls://127.0.0.1:{free_port()}, {kafka.settings['url'].removeprefix('tls://')}"))
    assert all(each["ok"] for each in trials), trials
    sent = [each["event_id"] for each in trials]
    assert [record.key.decode() for record in kafka.records("trials-audit")] == sent
    assert [event["event"]["id"] for event in kafka.events("trials-audit")] == sent


def test_a_failure_names_its_cause(trial, kafka, tmp_path):
    causes = [
        ({"secret": "not the password"}, "the credentials were refused"),
        ({"secret": "not the password", "mechanism": "plain"}, "the credentials were refused"),
        ({"ca": Identity.root(tmp_path, "Another Root").pem.decode()}, "CERTIFICATE_VERIFY_FAILED"),
        ({"url": kafka.settings["url"].replace("127.0.0.1", "localhost")}, "mismatch"),
        ({"url": f"tls://127.0.0.1:{free_port()}"}, "REFUSED"),
        ({"url": kafka.mutual_url, "username": None, "secret": None}, kafka.mutual_url.removeprefix("tls://")),
        ({"index": "absent"}, "no broker leads absent-audit"),
    ]
    for change, cause in causes:
        answer = trial(**change)
        assert not answer["ok"] and cause in answer["detail"], answer


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"url": "https://127.0.0.1:1"}, "url"),
        ({"url": "tls://127.0.0.1:1,"}, "url"),
        ({"url": "tls://127.0.0.1:1,user:word@127.0.0.1:2"}, "url"),
        ({"username": None}, "username"),
        ({"secret": None}, "secret"),
        ({"mechanism": "gssapi"}, "mechanism"),
        ({"kind": "elasticsearch", "url": "https://127.0.0.1:1", "mechanism": "plain"}, "mechanism"),
    ],
)
def test_a_bad_setting_is_named(admin, kafka, change, field):
    response = admin.post("/destinations", json={"name": "bad"} | kafka.settings | change)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)


def test_a_stored_password_does_not_follow_a_change_of_mechanism(admin, kafka):
    body = {"name": "kept", "enabled": False} | kafka.settings
    path = f"/destinations/{ok(admin.post('/destinations', json=body))['id']}"
    del body["secret"]
    assert ok(admin.put(path, json=body | {"mechanism": "scram-sha-512"}))["has_secret"]
    assert admin.put(path, json=body | {"mechanism": "plain"}).json()["errors"][0]["field"] == "secret"
    assert not ok(admin.put(path, json=body | {"username": None}))["has_secret"]
    ok(admin.delete(path))


def test_an_event_that_is_too_large_is_rejected_alone(kafka):
    kafka.create_topic("small-flows", configs={"max.message.bytes": "4000"})
    sizes = {"first": 900, "over the topic's limit": 20_000, "second": 900, "over 1 MiB": 600_000, "third": 900}
    events = [{"event": {"id": name}, "message": token_hex(size)} for name, size in sizes.items()]
    with open_sender(kafka, "small") as sender:
        assert sorted(sender.send("flows", events)) == [
            "it is larger than 1 MiB",
            "it is larger than small-flows allows",
        ]
    assert sorted(record.key for record in kafka.records("small-flows")) == [b"first", b"second", b"third"]


def test_every_replica_is_asked_to_acknowledge(kafka):
    kafka.create_topic("acked-flows")
    with open_sender(kafka, "acked") as sender:
        assert sender.send("flows", [{"event": {"id": "one"}}]) == []
        assert sender._producer.config["acks"] == -1  # one broker cannot tell it from 1


def test_a_members_support_bundle_holds_none_of_the_fleets_secrets(fleet, admin):
    member = json.loads((fleet.nodes[0].state / "mgmt/fleet.json").read_text())
    token = fleet.token()
    planted = {"owner": OWNER_PASSWORD, "role": member["database"]["password"], "vault": member["vault_key"]}
    planted |= {"token": token, "its secret": Invitation.from_token(token).secret}
    bundle = ok(admin.post("/support-bundle")).content
    assert found_in(bundle, planted) == []
    assert [node["name"] for node in parts_of(bundle)["fleet"]["nodes"]] == ["node1", "node2"]


class Load:
    """A client at each node makes decrypted flows until the block ends."""

    def __init__(self, fleet, origin):
        self.counts = dict.fromkeys((node.name for node in fleet.nodes), 0)
        self._stopping, self._threads = threading.Event(), ThreadPoolExecutor(len(fleet.nodes))
        self._clients = [self._threads.submit(self._run, node, origin) for node in fleet.nodes]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._threads.shutdown()
        for client in self._clients:
            client.result()

    def go_on(self, flows=30):
        goals = {name: count + flows for name, count in self.counts.items()}

        def is_reached():
            return any(client.done() for client in self._clients) or all(
                self.counts[name] >= goal for name, goal in goals.items()
            )

        wait_for(is_reached, "more flows")

    def _run(self, node, origin):
        while not self._stopping.wait(0.02):
            round_trip(node, origin)
            self.counts[node.name] += 1


def test_restarting_postgresql_and_kafka_under_load_loses_no_event(fleet, admin, kafka, identity):
    kafka.create_topic("margay-flows", partitions=3)
    kafka.create_topic("margay-audit")
    body = {"name": "lake", "feeds": ["flows", "audit"], "start": "oldest"} | kafka.settings
    path = f"/destinations/{ok(admin.post('/destinations', json=body))['id']}"

    def eventually(condition, what):
        return wait_for(condition, what, 4 * DEADLINE, interval=0.3)

    def delivered():
        return fleet.sql("SELECT delivered FROM siem_cursors WHERE feed = 'flows'")[0][0]

    def wait_delivering():
        before = delivered()
        eventually(lambda: delivered() > before, "deliveries")

    with Origin(echo, server_context(identity), "127.0.0.1") as origin, Load(fleet, origin) as load:
        wait_delivering()
        with fleet.postgres.outage():
            load.go_on()
        wait_delivering()
        # Stopped first, so that it dies with a batch that it has not answered.
        kafka.broker.process.send_signal(signal.SIGSTOP)
        load.go_on(60)
        kafka.kill()
        eventually(lambda: ok(admin.get(path))["state"] == "failing", "the failure to be noted")
        assert kafka.settings["url"].removeprefix("tls://") in ok(admin.get(path))["last_error"]
        with fleet.postgres.outage(crash=True):
            load.go_on()
            kafka.start()
        kafka.wait_ready()
        wait_delivering()

    made = set()
    for node in fleet.nodes:
        made |= {event["event.id"] for event in node.wait_events(load.counts[node.name], {"margay.ingress": "connect"})}
    assert len(made) == sum(load.counts.values())

    def logged(feed):
        response = admin.get(f"/feeds/{feed}", params={"limit": 10_000}).raise_for_status()
        return [json.loads(line)["event"]["id"] for line in response.text.splitlines()]

    eventually(lambda: made <= set(logged("flows")), "the log to catch up")
    expected = {feed: logged(feed) for feed in body["feeds"]}
    eventually(lambda: not ok(admin.get(path))["lag_events"], "the destination to catch up")
    for feed, ids in expected.items():
        assert len(ids) == len(set(ids))
        assert set(ids) <= {event["event"]["id"] for event in kafka.events(f"margay-{feed}")}
    shown = ok(admin.get(path))
    assert shown["state"] == "ok" and not any(feed["rejected"] or feed["aged_out"] for feed in shown["progress"])
