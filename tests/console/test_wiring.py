"""The wiring page, on a box with spare ports whose far ends are in the origin's namespace."""

import re

import pytest
from playwright.sync_api import expect

from lab.client import Client
from lab.console import axe_findings, sideways_scroll
from lab.ips import ScriptedWire
from lab.process import wait_for
from lab.resources import commit, ok
from lab.sensor import Sensor
from lab.wire import switch_off_offloads, veth


@pytest.fixture(autouse=True)
def _spare_ports(wire):
    for name in ("mon0", "in0", "out0"):
        wire.ip("box", f"{veth(name, name, 1)} netns {wire.namespace('origin')}")
        wire.ip("origin", f"link set {name} up")
        switch_off_offloads(name)


def jack(page, name):
    return page.get_by_role("group", name="Front panel").get_by_role("button", name=re.compile(f"^{name}"))


def choose(page, port, role):
    jack(page, port).click()
    page.get_by_role("radio", name=re.compile(f"^{role}")).check()


def save(page):
    page.get_by_role("button", name="Save to draft").click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def row(page, name):
    return page.get_by_role("listitem", name=name, exact=True)


def drafted(box, section):
    return ok(box.api.get("/config/draft"))["document"].get(section)


def test_ports_are_wired_tested_and_their_flows_explained(box, wire, cleanup, tls_origin, tmp_path):
    with wire.inside("origin"):
        sensor = cleanup(Sensor("mon0", tmp_path / "sensor"))
        cleanup(ScriptedWire("in0", "out0", tmp_path / "ips", reset="forbidden words"))
    page = box.open("/wiring")
    choose(page, "lan0", "Management")
    save(page)
    choose(page, "lan0", "Mirror")
    expect(page.get_by_role("alert")).to_contain_text("lan0 is a management port. Plaintext must not leave by it.")
    expect(page.get_by_role("button", name="Save to draft")).to_be_disabled()
    assert axe_findings(page) == []
    page.keyboard.press("Escape")

    expect(jack(page, "lan0")).to_be_focused()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.get_by_role("radio", name=re.compile("^Nothing"))).to_be_focused()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Tab", *"ids", "Enter"):
        page.keyboard.press(key)
    expect(jack(page, "mon0")).to_contain_text(re.compile("Mirror.*ids.*In draft", re.S))

    choose(page, "in0", "Loop")
    page.get_by_label("Outside port").select_option("lan0")
    expect(page.get_by_role("alert")).to_contain_text("lan0 is a management port")
    page.get_by_label("Outside port").select_option("out0")
    save(page)
    commit(box.api)

    for name in ("ids", "loop"):
        expect(row(page, name).get_by_text("Up", exact=True)).to_be_visible()
        row(page, name).get_by_role("button", name="Send a test flow").click()
    sensor.wait_bytes(row(page, "ids").locator("code").inner_text().encode())
    expect(row(page, "loop")).to_contain_text("came back through the IPS")
    expect(jack(page, "in0")).to_contain_text(re.compile(r"Sending\s+[\d.]+ kbit/s"))
    assert axe_findings(page) == []

    page.get_by_label("Clients").fill("127.0.0.0/8")
    page.get_by_role("button", name="Start capture").click()
    expect(page.get_by_text("Capturing clients 127.0.0.0/8")).to_be_visible()
    with Client(box.stack).connect(tls_origin()) as client:
        client.handshake().send(b"forbidden words")
        wait_for(lambda: ok(box.api.get("/flows", params={"filter": "loop:loop"}))["items"], "the flow")
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.get_by_text("Captured clients")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert b"forbidden words" in download.value.path().read_bytes()

    wire.ip("origin", "link set mon0 down")
    expect(jack(page, "mon0")).to_contain_text("No link")
    expect(row(page, "ids").get_by_text("Down", exact=True)).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 844})
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)

    [flow] = ok(box.api.get("/flows", params={"filter": "loop:loop"}))["items"]
    page = box.open(f"/flows?flow={flow['id']}")
    expect(page.get_by_role("status").filter(has_text="Reset by the IPS")).to_be_visible()
    outputs = page.get_by_role("table", name="Plaintext at each output")
    expect(outputs.get_by_role("row", name="ids").get_by_role("cell")).to_have_text(["ids", "15 B", "0 B"])


def test_a_network_output_needs_tls_or_the_waiver_and_a_rule_can_choose_it(box):
    page = box.open("/wiring", width=390)
    page.get_by_role("button", name="Add a network output").click()
    page.get_by_label("Sensor’s address").fill("192.0.2.7:4789")
    page.get_by_label("Protocol").select_option("vxlan")
    page.get_by_label("Group").fill("farm")
    page.get_by_text("How frames look").click()
    page.get_by_label("Port map").fill("443 : 80")
    page.get_by_role("button", name="Save to draft").click()
    expect(page.get_by_role("alert").last).to_contain_text("allow_plaintext")
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)
    page.get_by_label("Allow plaintext on the network").check()
    save(page)
    expect(row(page, "sensor")).to_contain_text("Unencrypted, by waiver")
    common = {"name": "sensor", "group": "farm", "address": "192.0.2.7:4789", "port_map": [{"from": 443, "to": 80}]}
    assert drafted(box, "outputs") == [common | {"kind": "vxlan", "allow_plaintext": True}]

    row(page, "sensor").get_by_role("button", name="Edit").click()
    page.get_by_label("Protocol").select_option("pcap_over_ip")
    page.get_by_label("Encrypt with TLS").check()
    save(page)
    assert drafted(box, "outputs") == [common | {"kind": "pcap_over_ip", "tls": True}]

    ok(
        box.api.post(
            "/rules", json={"name": "web", "action": "inspect", "outputs": ["capture"]}, headers={"If-Match": "*"}
        )
    )
    page.goto("/policy?rule=web")
    page.get_by_role("button", name="Edit web").click()
    page.get_by_role("checkbox", name="farm").check()
    save(page)
    assert drafted(box, "rules")[0]["outputs"] == ["capture", "farm"]


def press(page, name, button):
    row(page, name).get_by_role("button", name=button, exact=True).click()


def test_a_mirror_is_tied_to_new_hardware_switched_off_removed_and_kept(box, wire):
    old, new = "02:00:00:00:09:01", "02:00:00:00:09:02"
    wire.ip("box", f"link set mon0 address {old}")
    commit(box.api, {"outputs": [{"name": "ids", "kind": "port", "port": "mon0"}]})
    page = box.open("/wiring")
    ids = row(page, "ids")
    expect(ids.get_by_text("Up", exact=True)).to_be_visible()
    expect(ids.get_by_role("button", name="Accept")).to_have_count(0)

    wire.ip("box", f"link set mon0 address {new}")
    expect(ids).to_contain_text(f"is {new} and should be {old}")
    press(page, "ids", f"Accept {new}")
    expect(ids.get_by_role("button", name="Accept")).to_have_count(0)
    commit(box.api)
    expect(ids.get_by_text("Up", exact=True)).to_be_visible()

    page.reload()
    press(page, "ids", "Switch off")
    expect(ids.get_by_role("button", name="Switch on")).to_be_visible()
    commit(box.api)
    expect(ids.get_by_text("Off", exact=True)).to_be_visible()
    [switched_off] = drafted(box, "outputs")
    assert (switched_off["hardware_address"], switched_off["enabled"]) == (new, False)

    page.reload()
    press(page, "ids", "Remove")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Removed from the draft")).to_be_visible()
    expect(ids.get_by_role("button", name="Keep it")).to_be_visible()
    assert not drafted(box, "outputs")
    press(page, "ids", "Keep it")
    expect(ids.get_by_role("button", name="Switch on")).to_be_visible()
    assert drafted(box, "outputs") == [switched_off]
    assert ok(box.api.get("/config/status"))["draft"]["changes"] == 0


def test_a_loop_moves_earlier_and_one_that_is_kept_has_its_place_again(box, wire):
    for name in ("in1", "out1"):
        wire.ip("box", f"{veth(name, name, 1)} netns {wire.namespace('origin')}")
    loops = [{"name": name, "inside": f"in{at}", "outside": f"out{at}"} for at, name in enumerate(["ips", "dlp"])]
    commit(box.api, {"loops": loops})
    page = box.open("/wiring")
    names = page.get_by_role("listitem").filter(has_text="→ IPS →").get_by_role("heading")
    expect(names).to_have_text(["ips", "dlp"])
    expect(row(page, "ips").get_by_role("button", name="Move earlier")).to_have_count(0)

    press(page, "ips", "Remove")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    # A poll may show a button before the page has the draft's new tag.
    expect(page.get_by_text("Removed from the draft")).to_be_visible()
    press(page, "ips", "Keep it")
    expect(page.get_by_text("Saved to the draft")).to_be_visible()
    expect(row(page, "ips").get_by_role("button", name="Edit")).to_be_visible()
    assert drafted(box, "loops") == loops

    press(page, "dlp", "Move earlier")
    expect(names).to_have_text(["dlp", "ips"])
    assert drafted(box, "loops") == loops[::-1]
