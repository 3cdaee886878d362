"""Three boxes become a fleet, first in the browser and then with margayctl. The tests run in order on one fleet.

The first box is an appliance with ports of its own and the real BIRD. Its router never answers, which a drain does
not need.
"""

import contextlib
import re

import pytest
from playwright.sync_api import expect

from lab.client import round_trip
from lab.console import Console, axe_findings, sideways_scroll
from lab.console_appliance import open_appliance
from lab.ctl import ctl_for
from lab.fleet import ExternalPostgres
from lab.pki import Identity
from lab.process import DEADLINE, run, wait_for
from lab.reports import DAEMONS
from lab.resources import ok
from lab.scratch_box import ScratchBox
from lab.stack import PASSWORD
from margay_mgmt.fleet_ca.views import SIGNING

pytestmark = pytest.mark.timeout(600)
# For what waits on the jobs of several nodes, which start anew after a join.
PATIENCE = 3 * DEADLINE
SLOWLY = {"timeout": PATIENCE * 1000}
WAIT = ["--wait", int(PATIENCE)]


@pytest.fixture(scope="module")
def boxes(new_stack, tabs, tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        first = cleanup.enter_context(open_appliance(tmp_path_factory.mktemp("first"), new_stack, tabs, has_ports=True))
        yield [first, *(Console(cleanup.enter_context(new_stack()), tabs) for _ in range(2))]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with contextlib.closing(ExternalPostgres(tmp_path_factory.mktemp("external"))) as postgres:
        yield postgres.new_database("fleet")


@pytest.fixture(scope="module")
def foreign_bundle(tmp_path_factory):
    """Signed with a key that no node trusts."""
    publisher = ScratchBox(tmp_path_factory.mktemp("publisher"))
    publisher.bundle("2.0.0")
    return publisher.root / "2.0.0.mfw"


@pytest.fixture
def ctl(boxes, tmp_path_factory, capsys, monkeypatch):
    """At the third box."""
    return ctl_for(tmp_path_factory.getbasetemp() / "fleet-profile.json", capsys, monkeypatch)


@pytest.fixture(autouse=True)
def _report(request, boxes):
    request.node.stash[DAEMONS] = [box.stack for box in boxes]


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def row(within, node):
    return within.get_by_role("row").filter(has_text=re.compile(rf"^\s*{node}\b"))


def assert_sound(page):
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)


def test_a_fleet_is_founded_and_joined(boxes, database, tls_origin):
    first, second, _ = boxes
    page = first.open("/fleet")
    press(page, "Found a fleet")
    page.get_by_label("PostgreSQL host").fill(database["host"])
    page.get_by_label("Port", exact=True).fill(str(database["port"]))
    page.get_by_label("User", exact=True).fill(database["user"])
    page.get_by_label("Password", exact=True).fill("not the password")
    page.get_by_label("Database name").fill(database["name"])
    page.get_by_label(re.compile("server.s CA$")).fill(database["ca"])
    page.get_by_label(re.compile("node.s name")).fill("edge-1")
    press(page, "Found the fleet")
    expect(page.get_by_role("dialog")).to_contain_text("password authentication failed")
    assert_sound(page)
    page.get_by_label("Password", exact=True).fill(database["password"])
    press(page, "Found the fleet")
    expect(row(page, "edge-1")).to_contain_text("this one", **SLOWLY)
    press(page, "Add a node")
    token = page.locator("pre").inner_text()

    round_trip(second.stack, tls_origin())
    wait_for(lambda: ok(second.api.get("/flows"))["items"], "a flow in its own log")
    other = second.open("/fleet", width=390)
    press(other, "Join a fleet")
    other.get_by_label("Token").fill(f"{token[:70]}\n{token[70:]}\n")
    other.get_by_label(re.compile("node.s name")).fill("edge-2")
    press(other, "Join the fleet")
    expect(other.get_by_role("dialog").get_by_role("alert").last).to_contain_text("flow")
    assert_sound(other)
    other.get_by_label("Delete this box").check()
    press(other, "Join the fleet")
    expect(other.get_by_role("heading", name="Sign in to Margay")).to_be_visible(**SLOWLY)
    del second.api
    expect(row(page, "edge-2")).to_contain_text("Not announced", **SLOWLY)


def test_one_node_is_announced_and_another_drains_it(boxes):
    first, second, _ = boxes
    now = ok(first.api.get("/system/settings"))
    now["settings"]["traffic"]["ports"] = [{"name": "eth1", "addresses": ["192.0.2.11/24"]}]
    ok(first.api.put("/system/settings", json={"settings": now["settings"], "base_serial": now["serial"]}))
    page = first.open("/fleet?tab=scale-out")
    page.get_by_role("radio", name="BGP").check()
    page.get_by_label(re.compile("nodes. AS")).fill("65010")
    page.get_by_label("Router ID").fill("2001:db8::11")
    page.get_by_label("Prefixes to announce").fill("198.51.100.0/24")
    press(page, "Add a router")
    page.get_by_label(re.compile("Router.s address")).fill("192.0.2.1")
    page.get_by_label("MD5 password").fill("shared")
    press(page, "Apply")
    expect(page.get_by_label("Router ID")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Router ID").fill("192.0.2.11")
    press(page, "Apply")
    press(page, "Keep these settings")
    expect(page.get_by_text("Serving", exact=True)).to_be_visible(**SLOWLY)
    expect(page.get_by_role("row", name="192.0.2.1 ")).to_contain_text("Down")
    assert_sound(page)

    page = second.open("/fleet", role="operator", dark=True)
    press(row(page, "edge-1"), "Drain")
    expect(page.get_by_text("No other node is serving")).to_be_visible()
    press(page, "Drain it")
    expect(row(page, "edge-1")).to_contain_text("Drained", **SLOWLY)
    assert ok(first.api.get("/cluster"))["state"] == "drained"
    expect(page.get_by_role("button", name=re.compile("Revoke|Add a node"))).to_have_count(0)
    assert_sound(page)
    press(row(page, "edge-1"), "Rejoin")
    expect(row(page, "edge-1")).to_contain_text("Serving", **SLOWLY)


def test_a_root_and_firmware_roll_out(boxes, foreign_bundle):
    page = boxes[1].open("/fleet?tab=ca")
    press(page, "New root")
    page.get_by_label("Name", exact=True).fill("Example Fleet Root")
    press(page, "Stage it")
    root = page.get_by_role("group", name="Example Fleet Root", exact=True)
    expect(root.get_by_role("cell", name="Staged")).to_have_count(2, **SLOWLY)
    assert_sound(page)
    with page.expect_download() as saved:
        press(root, "Download the root")
    assert b"Example Fleet Root" in run("openssl", "x509", "-noout", "-subject", "-in", saved.value.path()).stdout
    press(root, "Activate")
    press(page, "Activate it")
    expect(root.get_by_role("cell", name="Active")).to_have_count(2, **SLOWLY)

    page.get_by_role("link", name="See the rollout").click()
    expect(page.get_by_role("group", name=re.compile("^CA: "))).to_contain_text("Done at 2 of 2 nodes", **SLOWLY)
    page.get_by_text("Upgrade the firmware of every node").click()
    for bundle in ({"name": "a.mfw", "mimeType": "text/plain", "buffer": b"a letter"}, foreign_bundle):
        page.get_by_label("Firmware bundle").set_input_files(bundle)
        page.get_by_label("Minutes that a node waits").fill("0")
        press(page, "Upgrade")
        press(page, "Start the upgrade")
        if bundle is not foreign_bundle:
            expect(page.get_by_text("This is not a firmware bundle", exact=True)).to_be_visible()
    rollout = page.get_by_role("group", name="Firmware: 2.0.0", exact=True)
    expect(rollout.get_by_role("alert")).to_contain_text("Stopped at edge-1", **SLOWLY)
    page.set_viewport_size({"width": 390, "height": 844})
    assert_sound(page)
    press(rollout, "Cancel")
    press(page, "Cancel the rollout")
    expect(rollout).to_contain_text("Cancelled by admin")


def test_flows_alarms_and_audit_are_told_apart_by_node(boxes, tls_origin):
    first, second, _ = boxes
    origin = tls_origin()
    round_trip(first.stack, origin)
    round_trip(second.stack, origin)
    found = f"port:{origin.address[1]} or port:1"
    wait_for(lambda: len(ok(first.api.get("/flows", params={"filter": found}))["items"]) == 2, "both flows")
    page = first.open(f"/flows?view=history&filter={found}")
    flows = page.locator("[data-flow]")
    expect(flows).to_have_count(2)
    for node in ("edge-1", "edge-2"):
        page.get_by_label("Node", exact=True).select_option(node)
        expect(flows).to_contain_text([node])
        expect(flows).to_have_count(1)

    page.goto("/audit?action=fleet")
    expect(page.get_by_role("row", name="Founded the fleet")).to_contain_text("edge-1")
    page.get_by_label("Node", exact=True).select_option("edge-2")
    expect(page.get_by_role("row", name="Founded the fleet")).to_have_count(0)
    expect(page.get_by_role("row", name="Joined the fleet")).to_be_visible()

    page.goto("/alarms?node=edge-1")
    # The history keeps the words with which the alarm began, which may be about the agent's start.
    silent_router = page.get_by_text("There is no session for 192.0.2.1")
    expect(page.get_by_role("list", name="Current alarms")).to_contain_text("There is no session for 192.0.2.1")
    assert_sound(page)
    page.get_by_label("Node", exact=True).select_option("edge-2")
    expect(silent_router).to_have_count(0)


def test_margayctl_joins_and_steers(boxes, database, ctl, foreign_bundle, tmp_path):
    first, _, third = boxes
    at_first = {"profile": tmp_path / "first.json"}
    ctl("login", first.stack.url, "--ca", first.stack.certificate, stdin=PASSWORD, **at_first)
    at_third = [third.stack.url, "--ca", third.stack.certificate]
    ctl("setup", *at_third, stdin=f"{third.stack.setup_code}\n{PASSWORD}\n")
    assert "in no fleet" in ctl("fleet").out
    (tmp_path / "ca.pem").write_text(database["ca"], "utf-16")
    site = ["--port", database["port"], "--database", "fleet", "--user", database["user"], "--ca", tmp_path / "ca.pem"]
    assert "fleet already" in ctl("fleet", "found", "127.0.0.1", *site, stdin=database["password"], status=1).errors
    token = ctl("fleet", "token", "--expires", "90s", **at_first).out
    ctl("fleet", "join", "edge-3", stdin=token, status=2)
    ctl("fleet", "join", "edge-3", "--yes", stdin=token)
    ctl("fleet", status=3)
    ctl("login", *at_third, stdin=PASSWORD)

    assert ctl("fleet", "drain", "edge-1", *WAIT).out == "edge-1 is drained.\n"
    assert re.search(r"edge-1 +up +drained", ctl("fleet").out)
    assert ctl("cluster", "rejoin", "--json", **at_first).json()["state"] == "serving"
    assert "neither BGP nor VRRP" in ctl("fleet", "drain", "edge-2", status=5).errors
    ctl("fleet", "rejoin", "edge-9", status=4)
    assert re.search(r"cluster.drain +edge-1 +edge-3", ctl("audit", "--node", "edge-3").out)
    assert "cluster_fault" in ctl("alarms", "--node", "edge-1").out
    assert "cluster_fault" not in ctl("alarms", "history", "--node", "edge-3").out

    wait_for(lambda: ok(first.api.get("/fleet"))["nodes"][2]["revision"], "the third to take the revision", PATIENCE)
    ctl("rules", "add", "guests", "block", "--clients", "10.9.0.0/16")
    number = re.search(r"rollouts show (\d+)", ctl("config", "commit").out)[1]
    assert "edge-2: done." in ctl("rollouts", "show", number, *WAIT).errors
    own = ctl("fleet", "settings", "edge-2", "ca.url=http://ca.example", "--json").json()["own"]
    assert own.pop("ca.url") == "http://ca.example"
    assert ctl("fleet", "settings", "edge-2", "--follow", "ca.url", "--json").json()["own"] == own

    upgrade = ["rollouts", "firmware", foreign_bundle, "--drain", "0", "--yes", *WAIT]
    assert "Stopped at edge-1" in ctl(*upgrade, status=1).errors
    number = ctl("rollouts", "--kind", "firmware", "--json").json()["items"][0]["id"]
    assert "edge-1: failed." in ctl("rollouts", "retry", number, *WAIT, status=1).errors
    assert "cancelled" in ctl("rollouts", "cancel", number).out


def test_margayctl_moves_the_fleet_to_the_sites_pki(boxes, ctl, tmp_path):
    def wait_all(state):
        wait_for(lambda: ctl("fleet-ca").out.splitlines()[1].count(f"={state}") == 3, f"all to be {state}", PATIENCE)

    def states_under(root):
        roots = ctl("fleet-ca", "--json").json()["items"]
        return {node["state"] for each in roots if each["id"] == root for node in each["nodes"]}

    def answer(node):
        signer = ["-CA", corporate.cert_file, "-CAkey", corporate.key_file, "-copy_extensions", "copy", "-days", "365"]
        request = ctl("fleet-ca", "request", new, node).out.encode()
        run("openssl", "x509", "-req", *signer, "-out", tmp_path / node, stdin=request)
        return tmp_path / node

    corporate = Identity.root(tmp_path, "Corporate Root")
    old = ctl("fleet-ca", "--json").json()["items"][0]["id"]
    new = ctl("fleet-ca", "external", "organisation=Example", "--json").json()["id"]
    wait_all("requested")
    ctl("fleet-ca", "answer", new, answer("edge-1"), answer("edge-2"), corporate.cert_file)
    ctl("fleet-ca", "activate", new, status=5)
    page = boxes[0].open("/fleet?tab=ca")
    page.get_by_label("Add a file").set_input_files(answer("edge-3"))
    assert_sound(page)
    press(page, "Hand them to the nodes")
    wait_all("staged")
    assert "edge-3: done." in ctl("fleet-ca", "activate", new, *WAIT).errors
    assert ctl("fleet-ca", "export", new).out == corporate.cert_file.read_text()
    wait_all("active")
    wait_for(lambda: states_under(old).isdisjoint(SIGNING), "the nodes to report on the old root", PATIENCE)
    assert ctl("fleet-ca", "retire", old, "--yes", "--json").json()["state"] == "retired"


def test_nodes_are_revoked(boxes, ctl):
    page = boxes[0].open("/fleet")
    press(row(page, "edge-2"), "Own settings")
    settings = page.get_by_label("Settings", exact=True)
    expect(settings).to_have_value(re.compile(r"^\{"))
    settings.fill('{"rules": []}')
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("and nothing else")
    press(page, "Cancel")

    ctl("fleet", "revoke", "edge-3", "--yes", status=5)
    ctl("fleet", "revoke", "edge-2", "--yes")
    expect(row(page, "edge-2")).to_contain_text("Revoked")
    assert "is revoked" in ctl("fleet", "drain", "edge-2", status=5).errors
    press(row(page, "edge-3"), "Revoke")
    press(page, "Revoke it for good")
    # A poll may show the state before the node has lost the database.
    expect(page.get_by_text("edge-3 is revoked", exact=True)).to_be_visible()
    expect(row(page, "edge-3")).to_contain_text("Revoked")
    ctl("fleet", status=6)
