"""Commits, files, the switch and firmware through a fleet of three real stacks. The tests run in order on one fleet.

Each node has the real margay-system and margay-firmware on a scratch tree. The test does what a reboot would.
"""

import contextlib
import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from lab.daemon import authority
from lab.drafting import rule
from lab.fleet import open_fleet
from lab.handshake import client_hello
from lab.process import DEADLINE, Background, free_port, wait_for
from lab.resources import ANY, audited, commit, ok, refusal, upload
from lab.scratch_box import ScratchBox
from lab.stack import Stack
from lab.support import parts_of

NAMES = ["node1", "node2", "node3"]
PATIENCE = 3 * DEADLINE


# Its router never answers, which a drain does not need.
BGP = {
    "mode": "bgp",
    "bgp": {
        "local_as": 65001,
        "router_id": "192.0.2.1",
        "neighbors": [{"address": "192.0.2.2", "as": 65000}],
        "prefixes": ["198.51.100.0/24"],
        "bfd": False,
    },
}


class AnnouncingStack(Stack):
    """It uses the cluster's agent at `cluster_socket`, while there is one."""

    def __init__(self, *arguments, cluster_socket, **options):
        self.cluster_socket = cluster_socket
        super().__init__(*arguments, **options)

    def command(self, flags):
        command = super().command(flags)
        end = command.index("--")
        return [*command[:end], "--cluster-socket", self.cluster_socket, *command[end:]]


class Appliance:
    def __init__(self, root):
        self.box, self.agent = ScratchBox(root), None

    def serve(self, url):
        self.box.paths.stack.write_text(json.dumps({"url": url}))
        self.agent = self.box.serve()

    def close(self):
        if self.agent:
            self.agent.stop()

    def reboots(self):
        return len(self.box.calls("systemctl"))


@pytest.fixture(scope="module")
def appliances(tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        found = {name: Appliance(tmp_path_factory.mktemp(name)) for name in NAMES}
        for appliance in found.values():
            cleanup.callback(appliance.close)
        for name in NAMES[1:]:
            shutil.copy(found["node1"].box.keys / "signing.pub", found[name].box.paths.etc / "firmware-trust.pub")
        yield found


@pytest.fixture(scope="module")
def sockets():
    """A short path, which BIRD's user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def fleet(appliances, sockets, tmp_path_factory):
    def start(folder, listen):
        appliance = appliances[folder.name]
        if appliance.agent is None:
            appliance.serve(f"https://{listen}")
        paths = appliance.box.paths
        config = {"workers": 1, "node": folder.name, "rules": [rule(f"of-{folder.name}")]}
        agents = {"system_socket": paths.socket, "cluster_socket": sockets / f"{folder.name}.sock"}
        return AnnouncingStack(folder, config, listen=listen, state=paths.state, **agents)

    with open_fleet(tmp_path_factory.mktemp("fleet"), start=start) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def announcing(fleet, appliances):
    """The first node gets the real agent of the cluster, and BIRD, in a network of their own."""
    node, box = fleet.nodes[0], appliances["node1"].box
    flags = ["--config", box.write("bgp.json", json.dumps(BGP)), "--state", node.state, "--socket", node.cluster_socket]
    command = [*box.own_network(), sys.executable, "-m", "margay_system", "cluster", *flags]
    (box.root / "own-network").unlink()
    with Background(command, box.root / "cluster.log", box.env) as agent:
        agent.wait_until(lambda: announced(node) == "serving", "the node to be announced")
        yield


@pytest.fixture
def silent_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield authority(server.getsockname())


def tunnel(node, destination):
    link = socket.create_connection(node.listeners("proxy")[0])
    link.sendall(f"CONNECT {destination} HTTP/1.1\r\n\r\n".encode())
    assert b" 200 " in link.recv(1000)
    return link


def announced(node):
    return ok(node.admin.get("/cluster"))["state"]


def in_force(node):
    return node.control("config")


def rules(node):
    return [each["name"] for each in in_force(node)["document"].get("rules", [])]


def mirrors(node):
    return in_force(node)["document"].get("mirror", {}).get("pcap")


def newest(node, kind="configuration"):
    return ok(node.admin.get("/fleet/rollouts", params={"kind": kind, "limit": 1}))["items"][0]


def ended(node, kind="configuration"):
    """The newest rollout's state, and each step's."""
    wait_for(lambda: newest(node, kind)["state"] != "running", "the rollout to end", PATIENCE)
    rollout = newest(node, kind)
    return rollout["state"], {step["node"]: step["state"] for step in rollout["steps"]}


def in_step(fleet):
    def reports():
        return [fleet.nodes[0].admin.get(f"/fleet/nodes/{name}/settings").json() for name in NAMES]

    wait_for(lambda: all(it.get("in_step") for it in reports()), "every node to be in step", PATIENCE)
    assert ended(fleet.nodes[0])[0] == "done"


def alarms(node):
    return {(alarm["node"], alarm["kind"]) for alarm in ok(node.admin.get("/alarms"))["items"]}


def change_locally(node, **sections):
    now = in_force(node)
    node.control("apply", document=now["document"] | sections, base_serial=now["serial"])


def retry(node, kind="configuration", **body):
    return node.admin.post(f"/fleet/rollouts/{newest(node, kind)['id']}/retry", json=body)


def test_a_node_that_joins_takes_the_fleets_policy_and_keeps_its_own_settings(fleet):
    in_step(fleet)
    for node in fleet.nodes:
        document = in_force(node)["document"]
        assert (rules(node), document["node"], mirrors(node)) == (["of-node1"], node.name, str(node.pcap))
        assert ok(node.admin.get("/config"))["document"]["node"] == "node1"
    third = fleet.nodes[2].admin
    assert ok(third.put("/config/import", content=third.get("/config/export").content, headers=ANY))["changes"] == 0


def test_a_commit_at_any_node_reaches_the_others_one_at_a_time_with_its_files(fleet, silent_server):
    first, second, third = fleet.nodes
    names, secret = upload(first.admin, b"listed.test\n"), upload(first.admin, b"margay:hunter2", "password")
    patch = {
        "lists": [{"name": "spared", "file": names}],
        "rules": [{"name": "spare", "action": "bypass", "lists": ["spared"]}],
        "parent": {"proxy": silent_server, "user": "margay", "password_file": secret},
    }
    done = commit(second.admin, patch)
    assert ended(third) == ("done", dict.fromkeys(NAMES, "done")) and newest(first)["id"] == done["rollout"]
    steps = newest(first)["steps"]
    assert [step["node"] for step in steps] == ["node2", "node1", "node3"]
    assert steps == sorted(steps, key=lambda step: step["updated_at"])
    for node in fleet.nodes:
        assert node.control("explain", host="listed.test")["action"] == "bypass"
    assert third.admin.get(f"/files/{names.removeprefix('stored:')}").content == b"listed.test\n"
    assert refusal(third.admin.get(f"/files/{secret.removeprefix('stored:')}")) == (403, "secret")
    [(sealed, data)] = fleet.sql("SELECT sealed, data FROM shared_file_pieces WHERE reference = %s", secret)
    assert sealed and data.startswith(b"v1:") and b"hunter2" not in data

    ok(third.admin.post(f"/config/revisions/{done['revision']['number'] - 1}/rollback"))
    ok(third.admin.post("/bypasses", json={"name": "quick.test"}))
    in_step(fleet)
    assert [rules(node) for node in fleet.nodes] == [["of-node1", "bypass quick.test"]] * 3


def test_a_dropped_file_leaves_every_node(fleet):
    reference = upload(fleet.nodes[0].admin, b"not a real key", "key")

    def holders():
        return sum(reference in json.dumps(node.control("files")) for node in fleet.nodes)

    wait_for(lambda: reference in fleet.nodes[1].admin.get("/files").text and holders() == 3, "the file to spread")
    wait_for(lambda: fleet.nodes[1].admin.delete(f"/files/{reference.removeprefix('stored:')}").is_success, "its row")
    wait_for(lambda: holders() == 0, "the file to go")
    assert fleet.sql("SELECT 1 FROM shared_file_pieces WHERE reference = %s", reference) == []


def test_a_failure_stops_the_rollout_until_it_is_retried(fleet):
    first, second, third = fleet.nodes
    own = ok(first.admin.get("/fleet/nodes/node2/settings"))["own"]
    for bad, field in (({"rules": []}, "own.rules"), ({"workers": "many"}, "own.workers")):
        refused = first.admin.put("/fleet/nodes/node2/settings", json={"own": bad})
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, field)
    before = rules(second)
    with socket.create_server(("127.0.0.1", port := free_port())):
        ok(first.admin.put("/fleet/nodes/node2/settings", json={"own": own | {"proxy.listen": [f"127.0.0.1:{port}"]}}))
        commit(first.admin, {"rules": [rule("later")]})
        assert ended(first) == ("failed", {"node1": "done", "node2": "failed", "node3": "waiting"})
        assert str(port) in newest(first)["detail"]
        expected = {("node2", "rollout_failed"), ("node3", "config_out_of_step")}
        wait_for(lambda: expected <= alarms(first), "the alarms")
        assert [rules(node) for node in fleet.nodes] == [["later"], before, before]
    ok(retry(third))
    in_step(fleet)
    assert rules(second) == rules(third) == ["later"] and "rollout.failed" in audited(first.admin)
    socket.create_connection(("127.0.0.1", port)).close()
    wait_for(lambda: not expected & alarms(first), "the alarms to clear")


def test_a_change_that_fails_the_self_test_is_undone_and_goes_no_further(fleet, silent_server):
    first = fleet.nodes[0]
    before, rollout = in_force(first)["document"], newest(first)["id"]
    ok(first.admin.patch("/config/draft", json={"limits": {"handshakes": 1}}, headers=ANY))
    with tunnel(first, silent_server) as stalled:
        stalled.sendall(client_hello(b"stalled.test"))
        assert refusal(first.admin.post("/config/commit", headers=ANY)) == (422, "self_test_failed")
    assert (in_force(first)["document"], in_force(first)["pending"], newest(first)["id"]) == (before, None, rollout)
    ok(first.admin.delete("/config/draft", headers=ANY))


def test_a_pending_commit_is_confirmed_or_reverted_at_any_node(fleet):
    first, second, third = fleet.nodes
    commit(first.admin, {"rules": [rule("kept")]}, confirm_seconds=600)
    assert ended(first)[0] == "done" and all(in_force(node)["pending"] for node in fleet.nodes)
    assert refusal(second.admin.post("/bypasses", json={"name": "a.test"})) == (409, "pending")
    ok(third.admin.post("/config/confirm"))
    wait_for(lambda: not any(in_force(node)["pending"] for node in fleet.nodes), "every daemon to keep it")

    commit(second.admin, {"rules": [rule("undone")]}, confirm_seconds=600)
    assert ended(first)[0] == "done"
    status = ok(third.admin.post("/config/revert"))
    assert (status["revision"]["kind"], status["pending"], status["draft"]["changes"]) == ("revert", None, 2)
    in_step(fleet)
    assert [rules(node) for node in fleet.nodes] == [["kept"]] * 3
    ok(first.admin.delete("/config/draft", headers=ANY))


def test_a_node_that_was_away_catches_up_but_turns_no_plaintext_back_on(fleet):
    first, second, third = fleet.nodes
    with fleet.cut_off(second), fleet.cut_off(third):
        fleet.sql("UPDATE fleet_nodes SET last_seen = last_seen - interval '1 minute' WHERE name != 'node1'")
        change_locally(third, mirror={}, rules=[rule("stale")])
        number = commit(first.admin, {"rules": [rule("meanwhile")]})["revision"]["number"]
        assert ended(first) == ("done", {"node1": "done", "node2": "passed_over", "node3": "passed_over"})
        ok(first.admin.put("/decryption", json={"decrypting": False}))
        assert rules(second) == ["kept"] and second.control("status")["decrypting"]
    wait_for(lambda: not any(node.control("status")["decrypting"] for node in fleet.nodes), "the stop to reach all")
    wait_for(lambda: newest(first)["state"] == "failed", "the third node's refusal")
    assert "allow_sensitive" in newest(first)["detail"] and (rules(third), mirrors(third)) == (["stale"], None)
    assert ok(third.admin.get("/config/status"))["revision"]["number"] == number and rules(first) == ["meanwhile"]

    # The consent waits for a node that is away again.
    fleet.wait_up()
    with fleet.cut_off(third):
        fleet.sql("UPDATE fleet_nodes SET last_seen = last_seen - interval '1 minute' WHERE name = 'node3'")
        ok(retry(first, allow_sensitive=True))
        assert ended(first) == ("done", {"node1": "done", "node2": "done", "node3": "passed_over"})
    in_step(fleet)
    assert all((rules(node), mirrors(node)) == (["meanwhile"], str(node.pcap)) for node in fleet.nodes)
    ok(second.admin.put("/decryption", json={"decrypting": True}))
    wait_for(lambda: all(node.control("status")["decrypting"] for node in fleet.nodes), "all to resume")


def test_a_local_change_stays_local_and_raises_an_alarm(fleet):
    first, second, _ = fleet.nodes
    wait_for(lambda: ("node2", "config_out_of_step") not in alarms(first), "the last test's alarm to clear")
    change_locally(second, rules=[rule("local")])
    wait_for(lambda: ("node2", "config_out_of_step") in alarms(first), "the alarm")
    assert ok(second.admin.get("/config"))["document"]["rules"] == [rule("meanwhile")]
    assert rules(second) == ["local"] and "config.drift" in audited(first.admin)
    ok(retry(first))
    in_step(fleet)
    assert rules(second) == ["meanwhile"]


def test_an_unconfirmed_commit_reverts_everywhere_without_the_database_and_plaintext_stays_off(fleet):
    first = fleet.nodes[0]
    commit(first.admin, {"rules": [rule("forgotten")], "mirror": None}, confirm_seconds=20)
    wait_for(lambda: all(rules(node) == ["forgotten"] for node in fleet.nodes), "the commit to reach all")
    with fleet.postgres.outage():
        wait_for(lambda: all(rules(node) == ["meanwhile"] for node in fleet.nodes), "every daemon's own timer")
    wait_for(lambda: first.admin.get("/config").json().get("pending", True) is None, "the revert's revision")
    in_step(fleet)
    config = ok(first.admin.get("/config"))
    assert config["revision"]["kind"] == "revert" and not config["document"].get("mirror", {}).get("pcap")
    assert [(rules(node), mirrors(node)) for node in fleet.nodes] == [(["meanwhile"], None)] * 3
    ok(first.admin.delete("/config/draft", headers=ANY))

    commit(first.admin, {"mirror": {"pcap": str(first.pcap)}})
    in_step(fleet)
    assert [mirrors(node) for node in fleet.nodes] == [str(node.pcap) for node in fleet.nodes]


def test_a_bad_bundle_goes_no_further_than_the_first_node(fleet, appliances, announcing):
    first, good = fleet.nodes[0], appliances["node1"].box.bundle()
    for code, body in (("not_a_bundle", b""), ("not_a_bundle", b"MARGAY FIRMWARE\n[]\n"), ("truncated", good[:-1])):
        assert refusal(first.admin.put("/fleet/firmware", content=body)) == (422, code)
    ok(first.admin.put("/fleet/firmware?drain_seconds=0", content=appliances["node2"].box.bundle()), 202)
    assert ended(first, "firmware") == ("failed", {"node1": "failed", "node2": "waiting", "node3": "waiting"})
    assert "not trusted" in newest(first, "firmware")["detail"]
    assert ok(first.admin.post(f"/fleet/rollouts/{newest(first, 'firmware')['id']}/cancel"))["state"] == "cancelled"
    assert [appliance.reboots() for appliance in appliances.values()] == [0, 0, 0]
    wait_for(lambda: announced(first) == "serving", "the node to rejoin")


def test_the_last_node_that_serves_is_not_drained(fleet, appliances, announcing):
    first, second, _ = fleet.nodes
    with fleet.cut_off(second):
        died = "last_seen = last_seen - interval '1 minute', status = '{\"cluster\": \"serving\"}'"
        fleet.sql(f"UPDATE fleet_nodes SET {died} WHERE name = 'node2'")
        number = ok(first.admin.put("/fleet/firmware", content=appliances["node1"].box.bundle()), 202)["id"]
        wait_for(lambda: "another node" in newest(first, "firmware")["steps"][0]["detail"], "the node to wait")
        long_ago = "progress = progress::jsonb || '{\"since\": 0}'"
        fleet.sql(f"UPDATE rollout_steps SET {long_ago} WHERE rollout = %s AND node = 'node1'", number)
        assert ended(first, "firmware")[1]["node1"] == "failed"
    assert "No other node is serving" in newest(first, "firmware")["detail"] and announced(first) == "serving"
    ok(first.admin.post(f"/fleet/rollouts/{number}/cancel"))
    wait_for(lambda: first.admin.get("/fleet").json()["nodes"][1]["cluster"] == "off", "the node to be back", PATIENCE)


def test_firmware_goes_node_by_node_and_stops_at_a_fallback(fleet, appliances, announcing):
    third = fleet.nodes[2]

    def reboot(name, reboots, *boots, with_stack=False):
        """Waits for the order to reboot, which must be the only new one, and then boots each of `boots`."""
        appliance, node = appliances[name], fleet.nodes[NAMES.index(name)]
        wait_for(lambda: appliance.reboots() == reboots[NAMES.index(name)], f"{name} to reboot", PATIENCE)
        assert [each.reboots() for each in appliances.values()] == reboots
        appliance.close()
        if with_stack:
            node.stop()
        for slot, version in boots:
            appliance.box.restart_into(slot, version)
        if with_stack:
            fleet.restart(node)
        appliance.serve(node.url)

    bundle = appliances["node1"].box.bundle()
    with socket.create_server(("127.0.0.1", 0)) as origin, tunnel(fleet.nodes[0], authority(origin.getsockname())):
        assert ok(third.admin.put("/fleet/firmware", content=bundle), 202)["target"] == "2.0.0"
        assert refusal(third.admin.put("/fleet/firmware", content=bundle)) == (409, "busy")
        wait_for(lambda: "flows open: 1" in newest(third, "firmware")["steps"][0]["detail"], "the drain to wait")
        assert (announced(fleet.nodes[0]), appliances["node1"].box.ask("firmware_status")["next_boot"]) == (
            "draining",
            "a",
        )
    reboot("node1", [1, 0, 0], ("b", "2.0.0"), with_stack=True)
    reboot("node2", [1, 1, 0], ("b", "2.0.0"), ("a", "1.0.0"))
    assert ended(third, "firmware") == ("failed", {"node1": "done", "node2": "failed", "node3": "waiting"})
    assert announced(fleet.nodes[0]) == "serving"
    assert "failed its trial" in newest(third, "firmware")["detail"]

    # As if the first node had come back only after its peers gave it up: upgraded, and still drained.
    ok(fleet.nodes[0].admin.post("/cluster/drain"))
    given_up = "UPDATE rollout_steps SET state = 'failed' WHERE rollout = %s AND node = 'node1'"
    fleet.sql(given_up, newest(third, "firmware")["id"])
    ok(retry(third, "firmware"))
    reboot("node2", [1, 2, 0], ("b", "2.0.0"))
    assert announced(fleet.nodes[0]) == "serving"
    reboot("node3", [1, 2, 1], ("b", "2.0.0"))
    assert ended(third, "firmware") == ("done", dict.fromkeys(NAMES, "done"))
    for appliance in appliances.values():
        status = appliance.box.ask("firmware_status")
        assert (status["running"], status["on_trial"], status["next_boot"]) == ("b", False, "b")
    wait_for(lambda: not fleet.sql("SELECT 1 FROM rollout_bundle_pieces"), "the bundle to be dropped")


def test_a_support_bundle_has_the_rollouts(fleet):
    parts = parts_of(ok(fleet.nodes[0].admin.post("/support-bundle")).content)
    assert [step["node"] for step in parts["rollouts"][0]["steps"]] == NAMES


def test_revoking_a_node_that_an_upgrade_killed_does_not_pass_the_bundle_on(fleet, appliances):
    third = fleet.nodes[2]
    ok(third.admin.put("/fleet/firmware", content=appliances["node1"].box.bundle("3.0.0")), 202)
    wait_for(lambda: appliances["node1"].reboots() == 2, "the first node to go down", PATIENCE)
    ok(third.admin.post("/fleet/nodes/node1/revoke"))
    assert ended(third, "firmware") == ("failed", {"node1": "failed", "node2": "waiting", "node3": "waiting"})
