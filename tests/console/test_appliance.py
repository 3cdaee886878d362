"""The Appliance page and an appliance's first run, with an agent that has three ports of its own."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from lab.console import axe_findings, sideways_scroll
from lab.console_appliance import open_appliance
from lab.process import free_port
from lab.resources import ok
from lab.wire import veth


@pytest.fixture(scope="module")
def appliance(new_stack, tabs, tmp_path_factory):
    with open_appliance(tmp_path_factory.mktemp("appliance"), new_stack, tabs, has_ports=True) as appliance:
        yield appliance


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def in_force(appliance):
    return appliance.box.ask("settings")


def change(appliance, confirm_seconds=None, **sections):
    now = in_force(appliance)
    body = {"settings": now["settings"] | sections, "base_serial": now["serial"], "confirm_seconds": confirm_seconds}
    ok(appliance.api.put("/system/settings", json=body))


def addresses(appliance, name):
    return next(port["addresses"] for port in appliance.box.ask("status")["ports"] if port["name"] == name)


def trial_bar(page):
    return page.get_by_role("region", name="System settings on trial")


def assert_sound(page):
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)


def test_a_new_address_is_tried_linked_and_confirmed_from_another_session(appliance):
    page = appliance.open("/appliance?tab=management", width=390)
    page.get_by_label("Take an address by DHCP").uncheck()
    page.get_by_label("Fixed addresses").fill("192.0.2.300/24")
    press(page, "Add a route")
    page.get_by_label("Gateway").fill(" 192.0.2.1 ")
    page.get_by_label("Host name").fill("edge-1")
    page.get_by_label("DNS servers").press_sequentially("192.0.2.53, 192.0.2.54")
    page.get_by_label("Time servers").fill("192.0.2.123")
    press(page, "Apply")
    expect(page.get_by_label("Fixed addresses")).to_have_attribute("aria-invalid", "true")
    assert_sound(page)

    page.get_by_label("Fixed addresses").fill("192.0.2.10/24 2001:db8::10/64")
    # As when the box leaves the address that the browser uses: the change is made, and no answer comes.
    page.route("**/api/v1/system/settings", lambda call: (call.fetch(), call.abort()))
    press(page, "Apply")
    port = urlsplit(appliance.stack.url).port
    links = trial_bar(page).get_by_role("link")
    expect(links).to_have_text([f"https://192.0.2.10:{port}/", f"https://[2001:db8::10]:{port}/"])
    expect(trial_bar(page).get_by_role("timer")).to_have_text(re.compile(r"2:\d\d"))
    assert "192.0.2.10/24" in addresses(appliance, "eth0")
    assert_sound(page)
    page.unroute_all(behavior="ignoreErrors")

    elsewhere = appliance.open("/")
    press(elsewhere, "Keep these settings")
    expect(trial_bar(elsewhere)).to_be_hidden()
    expect(trial_bar(page)).to_be_hidden()
    expect(page.get_by_role("button", name="Apply")).to_be_hidden()
    now = in_force(appliance)
    assert now["pending"] is None
    assert now["settings"]["management"]["routes"] == [{"to": "0.0.0.0/0", "via": "192.0.2.1"}]
    assert (now["settings"]["hostname"], now["settings"]["time"]) == ("edge-1", {"servers": ["192.0.2.123"]})
    assert now["settings"]["dns"]["servers"] == ["192.0.2.53", "192.0.2.54"]


def test_an_unconfirmed_change_reverts_and_its_notice_can_be_dismissed(appliance):
    before = in_force(appliance)["settings"]["hostname"]
    page = appliance.open("/appliance?tab=management", dark=True)
    expect(page.get_by_label("Host name")).to_have_value(before)
    change(appliance, confirm_seconds=6, hostname="passing")
    expect(page.get_by_label("Host name")).to_have_value("passing")
    expect(trial_bar(page)).to_be_visible()
    expect(trial_bar(page)).to_be_hidden()
    expect(page.get_by_label("Host name")).to_have_value(before)

    page.get_by_role("tab", name="Overview").click()
    expect(page.get_by_text("System settings were reverted")).to_be_visible()
    expect(page.get_by_role("row", name="eth2")).to_contain_text("No link")
    assert_sound(page)
    press(page, "Dismiss")
    expect(page.get_by_text("System settings were reverted")).to_be_hidden()
    assert "network_reverted" not in appliance.box.notices()


def test_another_users_change_is_kept_unless_it_is_to_the_same_section(appliance):
    page = appliance.open("/appliance?tab=management")
    page.get_by_label("Host name").fill("mine")
    change(appliance, dns={"search": ["example.test"]})
    expect(page.get_by_label("Search domains")).to_have_value("example.test")
    change(appliance, hostname="theirs")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    press(page, "Keep mine")
    page.get_by_label("Safety net").select_option(label="Never revert")
    press(page, "Apply")
    expect(page.get_by_text("The settings are in force")).to_be_visible()
    now = in_force(appliance)
    assert (now["settings"]["hostname"], now["settings"]["dns"]["search"]) == ("mine", ["example.test"])
    assert now["pending"] is None


def test_the_first_run_gives_ports_addresses_and_the_firewall_follows(appliance):
    page = appliance.open("/welcome?step=traffic&way=transparent", width=390)
    page.get_by_label("Listen on", exact=True).fill(f"127.0.0.1:{free_port()}")
    press(page, "Start listening")
    expect(page.get_by_text("No port faces the clients")).to_be_visible()
    for number, address in enumerate(["10.0.1.1/24", "10.0.2.1/24"], 1):
        press(page, "Add a port")
        page.get_by_role("group", name=f"Traffic port {number}").get_by_label("Addresses").fill(address)
    press(page, "Add a route")
    page.get_by_label("Gateway").fill("10.0.2.254")
    expect(page.get_by_role("button", name="Continue")).to_be_disabled()
    assert_sound(page)
    press(page, "Apply")
    expect(page.get_by_text("It hands all TCP from eth1 to Margay, and rejects QUIC")).to_be_visible()
    expect(page.get_by_text("sudo nft")).to_have_count(0)
    expect(page.get_by_role("button", name="Continue")).to_be_enabled()
    assert "10.0.2.1/24" in addresses(appliance, "eth2")

    page.goto("/appliance?tab=traffic")
    page.get_by_label("TCP ports to intercept").fill("443, 8000-8100")
    page.get_by_label("Reject QUIC").uncheck()
    press(page, "Remove route 1")
    press(page, "Remove traffic port 2")
    press(page, "Apply")
    expect(page.get_by_text("443, 8000-8100 from eth1 to Margay, and lets QUIC through")).to_be_visible()
    assert_sound(page)
    traffic = in_force(appliance)["settings"]["traffic"]
    assert traffic["ports"] == [{"name": "eth1", "vlan": None, "addresses": ["10.0.1.1/24"], "clients": True}]
    assert (traffic["routes"], traffic["intercept_ports"]) == ([], [443, "8000-8100"])


def test_an_auditor_sees_the_box_and_can_change_nothing(appliance):
    page = appliance.open("/appliance", role="auditor")
    enabled = page.get_by_role("main").locator(":is(button, input, select):enabled:not([role=tab])")
    for tab, text in {"Overview": "Up for", "Management": "Host name", "Traffic": "Reject QUIC"}.items():
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_text(text, exact=True)).to_be_visible()
        expect(enabled).to_have_count(0)
    page.goto("/firmware")
    expect(page.get_by_text("Signing keys")).to_be_visible()
    expect(enabled).to_have_count(0)


def test_the_consoles_certificate_is_replaced_and_put_back(appliance, root):
    own, leaf = appliance.stack.served(), root.leaf("console.test")
    page = appliance.open("/appliance?tab=certificate")
    press(page, "Upload a certificate")
    page.get_by_label("Certificate file").set_input_files(leaf.cert_file)
    page.get_by_label("Private key file").set_input_files(root.key_file)
    expect(page.get_by_label("Private key", exact=True)).not_to_be_empty()
    press(page, "Use it")
    expect(page.get_by_role("alert")).to_contain_text("The key does not belong to the certificate.")
    assert_sound(page)
    page.get_by_label("Private key", exact=True).fill(leaf.key_file.read_text())
    press(page, "Use it")
    expect(page.get_by_text("console.test", exact=True)).to_be_visible()
    appliance.stack.wait_serving(leaf.der)
    press(page, "Use the box’s own")
    press(page, "Go back")
    expect(page.get_by_text("Made by this box")).to_be_visible()
    appliance.stack.wait_serving(own)


def test_a_backup_is_restored_onto_other_ports(appliance, request, new_stack, tmp_path):
    passphrase = "twelve characters or more"
    change(appliance, traffic={"ports": [{"name": "eth1", "addresses": ["10.0.1.1/24"], "clients": True}]})
    name = ok(appliance.api.post("/backups", json={"passphrase": passphrase}))["name"]
    (tmp_path / name).write_bytes(appliance.api.get(f"/backups/{name}").content)

    # From here on, this thread is in another namespace.
    request.getfixturevalue("wire").ip("box", veth("igb0", "igb1", 1))
    with open_appliance(tmp_path, new_stack, request.getfixturevalue("tabs_on_wire")) as other:
        page = other.open("/setup", role=None, width=390)
        page.get_by_role("radio", name="Restore a backup").check()
        page.get_by_label("Set-up code").fill(other.stack.setup_code)
        page.get_by_label("Backup file").set_input_files(tmp_path / name)
        page.get_by_label("Passphrase of the backup").fill(passphrase)
        press(page, "Restore")
        page.get_by_label("eth1, a traffic port that faces the clients").select_option("igb1")
        assert_sound(page)
        press(page, "Restore")
        expect(page.get_by_text("The backup is restored")).to_be_visible()
        [port] = in_force(other)["settings"]["traffic"]["ports"]
        assert (port["name"], port["addresses"]) == ("igb1", ["10.0.1.1/24"])


def test_an_ordinary_host_says_that_it_is_no_appliance(shared_console):
    for path in ("/firmware", "/appliance"):
        page = shared_console.open(path)
        expect(page.get_by_text("This box is not an appliance")).to_be_visible()
        expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("button", name="Upload a certificate")).to_be_visible()
