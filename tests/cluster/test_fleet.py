"""One story, in order: three boxes become a fleet, lose its database, and revoke one. Two have an API that is not root.

All of it is in a network namespace of its own, where packets may be dropped.
"""

import contextlib
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from lab.client import round_trip
from lab.fleet import OWNER_PASSWORD, ApplianceNode, open_empty_fleet
from lab.network import open_network
from lab.origin import Origin, echo, server_context
from lab.process import DEADLINE, free_port, wait_for
from lab.reports import DAEMONS
from lab.resources import audited, ok, refusal
from lab.siem import SplunkDouble
from lab.stack import ADMINISTRATOR, PASSWORD, Stack
from margay_mgmt.alarms.models import AlarmChange
from margay_mgmt.core import membership
from margay_mgmt.core.context import as_member, open_own_context
from margay_mgmt.fleet import database, nodes, roles
from margay_mgmt.fleet.invitation import Invitation
from margay_mgmt.fleet.moving import has_flows
from margay_mgmt.fleet.reports import CUT_OFF, NODE_DOWN
from margay_mgmt.stack.ownership import API_ACCOUNT

pytestmark = pytest.mark.timeout(600)
PASSPHRASE = {"passphrase": "twelve characters or more"}


@pytest.fixture(scope="module")
def network():
    with open_network() as namespaces, namespaces.inside("box"):
        yield namespaces


@pytest.fixture(scope="module")
def fleet(network, tmp_path_factory, root):
    def start(folder, listen):
        kind = Stack if folder.name == "node2" else ApplianceNode
        return kind(folder, {"workers": 1}, listen=listen, roots=root.cert_file)

    folder = tmp_path_factory.mktemp("fleet")
    folder.chmod(0o755)
    with open_empty_fleet(folder, start) as empty:
        yield empty


@pytest.fixture(scope="module")
def boxes(fleet):
    return [box.wait_ready() for box in [fleet.launch(f"node{number}") for number in (1, 2, 3)]]


@pytest.fixture(scope="module")
def origin(network, identity):
    with Origin(echo, server_context(identity), "127.0.0.1") as server:
        yield server


@pytest.fixture(scope="module")
def splunk(network, root, identity):
    with SplunkDouble(root, identity) as collector:
        yield collector


@pytest.fixture(autouse=True)
def _report(request, boxes):
    request.node.stash[DAEMONS] = boxes


def eventually(condition, what):
    return wait_for(lambda: condition() or time.sleep(0.2), what, 3 * DEADLINE)


def traffic(node, origin, count):
    """The ids of the events. Each client trusts only the node's own CA, so its flow was decrypted."""
    return [round_trip(node, origin).event()["event.id"] for _ in range(count)]


def feed(node, name):
    response = node.admin.get(f"/feeds/{name}", params={"limit": 1000})
    return [json.loads(line) for line in response.text.splitlines()] if response.is_success else []


def delivered(splunk, name):
    return [taken for taken in splunk.taken if taken["sourcetype"] == f"margay:{name}"]


def assert_each_arrives_once(reader, splunk, ids):
    """In the log, and at the destination."""
    for events in (lambda: feed(reader, "flows"), lambda: [taken["event"] for taken in delivered(splunk, "flows")]):
        eventually(lambda events=events: set(ids) <= {event["event"]["id"] for event in events()}, "the flows")
        assert set(Counter(event["event"]["id"] for event in events()).values()) == {1}


def states(node):
    return {each["name"]: each["state"] for each in ok(node.admin.get("/fleet"))["nodes"]}


def logins(fleet):
    return {name for (name,) in fleet.sql("SELECT rolname FROM pg_roles WHERE rolname ~ '^margay_.*_'")}


@contextlib.contextmanager
def private_database(node):
    own = open_own_context(node.state)
    with own.sessions() as db:
        yield db
    own.engine.dispose()


def test_a_founding_that_fails_says_why_and_changes_nothing(fleet, boxes, root):
    admin = boxes[0].signed_in()
    fleet.sql("CREATE ROLE plain LOGIN PASSWORD 'plain'")

    def cause(**changes):
        response = admin.post("/fleet", json={"database": fleet.database | changes})
        assert response.status_code == 422 and OWNER_PASSWORD not in response.text, response.text
        return response.json()["detail"]

    assert "password authentication failed" in cause(password="wrong")
    assert "Connection refused" in cause(port=free_port())
    assert "certificate verify failed" in cause(ca=root.pem.decode())
    assert "needs TLS" in cause(host="10.77.1.1", ca=None)
    assert "one host name" in cause(host="/run/postgresql")
    assert "CREATEROLE" in cause(user="plain", password="plain")
    # The roles exist by the time that the node's own is turned away.
    with fleet.postgres.admitting_only(fleet.database["user"]):
        assert "pg_hba.conf" in cause()
    assert logins(fleet) == set()
    assert ok(admin.get("/fleet"))["member"] is False
    assert refusal(admin.post("/fleet/tokens")) == (409, "not_in_fleet")


def test_founding_moves_accounts_secrets_and_logs(fleet, boxes, origin, splunk):
    box = boxes[0]
    admin = box.signed_in()
    ok(admin.post("/destinations", json={"name": "siem", **splunk.settings, "feeds": ["flows", "audit", "alarms"]}))
    before = traffic(box, origin, 3)
    eventually(
        lambda: ok(admin.get("/destinations/1"))["last_delivery_at"] and len(delivered(splunk, "flows")) == 3, "3"
    )
    eventually(lambda: not ok(admin.get("/destinations/1"))["lag_events"], "the deliveries to be noted")

    fleet.found(box, admin)

    assert {"destination.create", "fleet.found"} <= set(audited(admin))
    assert_each_arrives_once(box, splunk, before + traffic(box, origin, 3))
    ok(admin.post("/users", json={"name": "second", "role": "auditor"}))
    assert refusal(admin.post("/fleet", json={"database": fleet.database})) == (409, "in_fleet")
    stored = box.state / "mgmt/fleet.json"
    assert (stored.stat().st_uid, stored.stat().st_mode & 0o777) == (API_ACCOUNT.uid, 0o600)
    assert OWNER_PASSWORD not in stored.read_text()

    def is_emptied():
        with private_database(box) as db:
            return not has_flows(db)

    eventually(is_emptied, "the private flow log to go")


def test_a_token_admits_one_node_once(fleet, boxes, origin):
    _, second, third = boxes
    admin, other = second.signed_in(), third.signed_in()

    def join(client, token, name="node2", **more):
        return client.post("/fleet/join", json={"token": token, "name": name, **more})

    assert "holds a fleet" in admin.post("/fleet", json={"database": fleet.database}).json()["detail"]
    expired = fleet.token()
    fleet.sql("UPDATE fleet_tokens SET expires_at = now()")
    token = fleet.token()
    invitation = Invitation.from_token(token)
    assert refusal(join(admin, expired)) == (422, "bad_token")
    assert refusal(join(admin, token[:-20])) == (422, "invalid")
    assert refusal(join(admin, invitation.model_copy(update={"url": third.url}).token())) == (422, "wrong_certificate")
    assert refusal(join(admin, token, "NODE1")) == (422, "name_taken")
    with fleet.postgres.admitting_only(fleet.role_of(boxes[0])):
        assert refusal(join(admin, fleet.token())) == (422, "database_unreachable")
    traffic(second, origin, 1)
    eventually(lambda: ok(admin.get("/flows"))["items"], "a flow in its own log")
    assert refusal(join(admin, token)) == (409, "has_flow_log")

    fleet.join(second, f"\ufeff{token[:70]}\r\n{token[70:]}\r\n")

    assert refusal(admin.get("/fleet")) == (401, "not_signed_in")
    assert refusal(join(other, token, "node3")) == (422, "bad_token")
    fleet.join(third)
    fleet.wait_up()
    assert states(third) == dict.fromkeys(("node1", "node2", "node3"), "up")
    eventually(
        lambda: all(node["version"] and node["decrypting"] for node in ok(second.admin.get("/fleet"))["nodes"]),
        "full reports",
    )
    assert ok(third.admin.get("/users/second"))["role"] == "auditor"


def test_all_nodes_write_one_log_and_one_audit_and_one_delivers_them(fleet, origin, splunk):
    def work(node):
        for number in range(10):
            ok(node.admin.post("/users", json={"name": f"{node.name}-{number}", "role": "auditor"}))
        return traffic(node, origin, 15)

    with ThreadPoolExecutor(3) as threads:
        by_node = dict(zip((node.name for node in fleet.nodes), threads.map(work, fleet.nodes), strict=True))
    makers = {event_id: name for name, ids in by_node.items() for event_id in ids}

    assert_each_arrives_once(fleet.nodes[1], splunk, makers)
    named = {taken["event"]["event"]["id"]: taken["host"] for taken in delivered(splunk, "flows")}
    assert makers.items() <= named.items()
    assert len(ok(fleet.nodes[0].admin.get("/flows", params={"filter": "node:node3"}))["items"]) == 15
    verified = ok(fleet.nodes[2].admin.get("/audit/verify"))
    assert verified["ok"]

    def positions():
        return [taken["event"]["event"]["sequence"] for taken in delivered(splunk, "audit")]

    eventually(lambda: positions()[-1] >= verified["position"], "the audit")
    assert positions() == list(range(positions()[0], positions()[0] + len(positions())))


def test_a_node_that_is_cut_off_decrypts_restarts_and_catches_up(fleet, boxes, origin, splunk):
    first, _, node = fleet.nodes

    def noted(kind):
        with private_database(node) as db:
            return list(db.scalars(select(AlarmChange.change).filter_by(kind=kind).order_by(AlarmChange.position)))

    def raise_and_clear_an_alarm():
        for op, change in (("stop_decrypting", "raised"), ("resume_decrypting", "cleared")):
            node.control(op)
            eventually(lambda change=change: noted("decryption_stopped")[-1:] == [change], "the node to note it")

    with fleet.cut_off(node):
        ids = traffic(node, origin, 5)
        raise_and_clear_an_alarm()
        node = boxes[2] = fleet.restart(node)
        assert node.setup_code is None
        assert refusal(node.admin.get("/flows")) == (503, "database_unavailable")
        ids += traffic(node, origin, 5)
        raise_and_clear_an_alarm()
        assert_each_arrives_once(first, splunk, traffic(first, origin, 1))
        assert not set(ids) & {event["event"]["id"] for event in feed(first, "flows")}

    assert_each_arrives_once(first, splunk, ids)

    def changes(events, kind):
        its = (event["event"] for event in events if event["observer"]["name"] == node.name)
        return [event["action"] for event in its if event["reason"] == kind]

    def at_the_destination():
        return [taken["event"] for taken in delivered(splunk, "alarms")]

    eventually(lambda: "cleared" in changes(at_the_destination(), CUT_OFF), "the alarms")
    for events in (feed(first, "alarms"), at_the_destination()):
        assert changes(events, "decryption_stopped") == ["raised", "cleared"] * 2
        assert changes(events, CUT_OFF) == ["raised", "cleared"]
    ok(node.admin.get("/health"))

    # As if the node had died after a change arrived, and before it had heard so.
    columns = ("id", "time", "node", "source", "kind", "change", "detail")
    [row] = fleet.sql(f"SELECT {', '.join(columns)} FROM alarm_history WHERE kind = 'decryption_stopped' LIMIT 1")
    with private_database(node) as db:
        db.add(AlarmChange(**dict(zip(columns, row, strict=True))))
        db.commit()
    eventually(lambda: not noted("decryption_stopped"), "it to be forwarded again")
    assert changes(feed(first, "alarms"), "decryption_stopped") == ["raised", "cleared"] * 2


def test_another_node_delivers_when_the_one_that_did_falls_silent(fleet, network, origin, splunk):
    holders = """
        SELECT usename FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted
        AND classid::bigint << 32 | objid::bigint = hashtextextended('margay.lease destination 1', 0)
    """
    [(role,)] = eventually(lambda: fleet.sql(holders), "a node to deliver")
    [silent] = [node for node in fleet.nodes if fleet.role_of(node) == role]
    other = next(node for node in fleet.nodes if node is not silent)
    eventually(lambda: not fleet.sql("SELECT 1 FROM alarms WHERE kind = %s", NODE_DOWN), "any earlier alarm to clear")
    eventually(lambda: not ok(other.admin.get("/destinations/1"))["lag_events"], "the deliveries to be noted")

    with fleet.cut_off(silent, hang_up=False):
        ports = fleet.sql("SELECT client_port::text FROM pg_stat_activity WHERE usename = %s", role)
        theirs = ", ".join(port for (port,) in ports)
        # By both ends, because a connection to another server may get the same port.
        for near, far in (("sport", "dport"), ("dport", "sport")):
            network.drop_input("box", f"tcp {near} {{ {theirs} }} tcp {far} {fleet.database['port']}")
        waiting = traffic(silent, origin, 2)
        assert_each_arrives_once(other, splunk, traffic(other, origin, 2))
        assert fleet.sql(holders) != [(role,)]
        fleet.sql("UPDATE fleet_nodes SET last_seen = now() - interval '1 minute' WHERE name = %s", silent.name)
        assert states(other)[silent.name] == "unreachable"
        [alarm] = eventually(lambda: fleet.sql("SELECT detail FROM alarms WHERE kind = %s", NODE_DOWN), "the alarm")
        assert alarm == (f"No report from {silent.name}.",)

    # Its old connections stay dead, so it has to give them up by itself.
    assert_each_arrives_once(other, splunk, waiting)
    network.nft("box", "delete table inet deaf")


def test_a_members_backup_is_restored_only_onto_a_lone_box(fleet):
    admin = fleet.nodes[2].admin
    name = ok(admin.post("/backups", json=PASSPHRASE | {"logs": True}))["name"]
    assert refusal(admin.post(f"/backups/{name}/restore", json=PASSPHRASE)) == (409, "in_fleet")


def test_a_revoked_node_loses_its_role_and_goes_on_decrypting(fleet, origin):
    first, node, third = fleet.nodes
    role, token = fleet.role_of(node), ok(node.admin.post("/fleet/tokens"))["token"]
    assert refusal(first.admin.post("/fleet/nodes/node1/revoke")) == (409, "own_node")
    assert refusal(first.admin.post("/fleet/nodes/node9/revoke")) == (404, "not_found")

    ok(third.admin.post("/fleet/nodes/node2/revoke"))

    assert states(first)["node2"] == "revoked"
    # The login of the join that failed is gone too.
    assert logins(fleet) == {fleet.role_of(first), fleet.role_of(third)}
    eventually(lambda: not fleet.sql("SELECT FROM pg_stat_activity WHERE usename = %s", role), "its sessions to end")
    assert refusal(node.admin.get("/flows")) == (503, "database_unavailable")
    traffic(node, origin, 1)
    redeeming = {"secret": Invitation.from_token(token).secret, "name": "node4"}
    assert refusal(first.client().post("/fleet/enrolments", json=redeeming)) == (403, "bad_token")


def test_a_box_that_leaves_has_no_account_and_takes_a_members_backup(fleet, boxes):
    _, node, third = fleet.nodes
    (node.state / "mgmt/fleet.json").unlink()
    node = boxes[1] = fleet.restart(node)
    credentials = {"name": ADMINISTRATOR, "password": PASSWORD}
    assert node.client().post("/session", json=credentials).status_code == 401
    [backup] = ok(third.admin.get("/backups"))["items"]
    content = third.admin.get(f"/backups/{backup['name']}").content
    headers = {"X-Margay-Setup-Code": node.setup_code, "X-Margay-Passphrase": PASSPHRASE["passphrase"]}
    restored = ok(node.client().post("/setup/restore", content=content, headers=headers))
    assert (restored["users"], restored["destinations"]) == (32, 1) and restored["flows"] > 60
    assert ok(node.signed_in().get("/audit/verify"))["ok"]


def test_members_that_start_together_bring_the_schema_up_to_date_before_they_use_it(fleet, tmp_path):
    (tmp_path / "mgmt/postgres").mkdir(parents=True)
    own, site = open_own_context(tmp_path), membership.Login(**fleet.postgres.new_database("outdated"))
    with database.transaction(own, site) as connection:
        owner = roles.establish(connection)
        login = roles.add_login(connection, site)
    member = membership.Membership(node="new", database=login, owner=owner, vault_key=own.vault.export())

    def first_query(ctx):
        with ctx.sessions() as db:
            found = nodes.members(db)
        ctx.engine.dispose()
        return found

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(first_query, [as_member(own, member) for _ in range(3)])) == [[], [], []]
