"""SIEM, users and tokens, the audit log, backups, the log's settings and the API reference."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from lab.client import round_trip
from lab.process import free_port, wait_for
from lab.resources import commit, ok
from lab.siem import Rsyslog, SplunkDouble
from lab.support import parts_of

PASSPHRASE = "zwölf Boxkämpfer, 100%"


@pytest.fixture(scope="module")
def console_config():
    return {"mirror": {"pcap": "output:plain.pcapng"}}


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def fill(within, values):
    for label, value in values.items():
        within.get_by_label(label, exact=True).fill(value)


def dialog(page):
    return page.get_by_role("dialog").or_(page.get_by_role("alertdialog"))


def submit(page, name):
    press(dialog(page), name)
    expect(dialog(page)).to_be_hidden()


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()


def test_destinations_are_added_tested_and_removed(console, cleanup, root, tmp_path):
    identity = root.leaf("127.0.0.1")
    rsyslog, splunk = cleanup(Rsyslog(tmp_path, root, identity)), cleanup(SplunkDouble(root, identity))
    page = console.open("/siem")
    press(page, "Add destination")
    fill(page, {"Name": "<b>logs</b>", "Address": f"http://127.0.0.1:{rsyslog.port}"})
    press(page, "Save")
    expect(dialog(page)).to_contain_text("is tls://HOST:PORT")
    fill(page, {"Address": f"127.0.0.1:{rsyslog.port}"})
    page.get_by_text("Certificates", exact=True).last.click()
    from_notepad = {"name": "root.pem", "mimeType": "text/plain", "buffer": root.pem.decode().encode("utf-16")}
    page.get_by_label("Trusted CA file").set_input_files(from_notepad)
    expect(page.get_by_label("Trusted CA", exact=True)).to_have_value(root.pem.decode())
    submit(page, "Save")
    expect(page.get_by_role("heading", name="<b>logs</b>")).to_be_visible()
    press(page, "Send a test event")
    event_id = page.get_by_text("Look for the event id").locator(".mono").inner_text()
    wait_for(lambda: event_id in str(rsyslog.messages("flows")), "the test event")

    press(page, "Edit")
    page.get_by_label("Kind").select_option("splunk")
    fill(page, {"Address": splunk.settings["url"], "HTTP Event Collector token": "mistyped"})
    submit(page, "Save")
    expect(page.get_by_text("Look for the event id")).to_be_hidden()

    def fails():
        # A search is audited, which gives the destination something to send.
        ok(console.api.get("/flows"))
        return ok(console.api.get("/destinations"))["items"][0]["state"] == "failing"

    wait_for(fails, "a refused delivery")
    expect(page.get_by_role("alert").filter(has_text="Delivery fails")).to_contain_text("403")
    press(page, "Edit")
    fill(page, {"HTTP Event Collector token": splunk.TOKEN})
    submit(page, "Save")
    wait_for(lambda: "flows.search" in str(splunk.taken), "the events that waited")
    press(page, "Pause")
    expect(page.get_by_text("Paused", exact=True)).to_be_visible()
    assert ok(console.api.get("/destinations"))["items"][0]["has_secret"]
    press(page, "Remove")
    submit(page, "Remove")
    expect(page.get_by_text("No destinations")).to_be_visible()


def test_the_kafka_form_asks_for_a_password_only_with_a_user(console):
    page = console.open("/siem")
    press(page, "Add destination")
    page.get_by_label("Kind").select_option("kafka")
    expect(page.get_by_label("Password", exact=True)).to_be_hidden()
    brokers = f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
    fill(page, {"Name": "lake", "Address": brokers, "User name": "margay", "Password": "a word", "Topic prefix": "tls"})
    page.get_by_label("SASL mechanism").select_option("plain")
    submit(page, "Save")
    press(page, "Pause")
    expect(page.get_by_text("Paused", exact=True)).to_be_visible()
    [saved] = ok(console.api.get("/destinations"))["items"]
    expected = {
        "url": f"tls://{brokers}",
        "username": "margay",
        "mechanism": "plain",
        "index": "tls",
        "has_secret": True,
    }
    assert expected.items() <= saved.items()
    ok(console.api.delete(f"/destinations/{saved['id']}"))


def test_a_support_bundle_is_downloaded(console):
    page = console.open("/status")
    with page.expect_download() as saved:
        press(page, "Download a support bundle")
    assert saved.value.suggested_filename.endswith(".tar.gz")
    assert parts_of(saved.value.path().read_bytes())["manifest"]["format"] == 1


def test_a_reader_gets_a_token_that_is_shown_once(console):
    page = console.open("/access")
    press(page, "Add user")
    fill(page, {"Name": "collector"})
    page.get_by_label("Role").select_option("siem_reader")
    submit(page, "Save")
    expect(page.get_by_role("row", name="collector")).to_contain_text("Tokens only")

    page.get_by_text("API tokens", exact=True).click()
    press(page, "New token")
    fill(page, {"Name": "poller", "Expires after (days)": "730"})
    page.get_by_label("Owner").select_option("collector")
    submit(page, "Make token")
    secret = page.get_by_text(re.compile("^margay_")).inner_text()
    poller = console.stack.client(headers={"Authorization": f"Bearer {secret}"})
    assert (poller.get("/feeds/audit").status_code, poller.get("/flows").status_code) == (200, 403)
    page.reload()
    expect(page.get_by_role("row", name="poller")).to_contain_text("feed:read")
    assert secret not in page.content()
    press(page, "Revoke poller")
    submit(page, "Revoke")
    wait_for(lambda: poller.get("/feeds/audit").status_code == 401, "the revocation")

    page.get_by_text("Single sign-on", exact=True).click()
    fill(page, {"Issuer": "https://127.0.0.1:9/realm", "Client ID": "margay", "Client secret": "hush"})
    press(page, "Add a mapping")
    fill(page, {"Claim value 1": "network"})
    page.get_by_label("Offer single sign-on").check()
    press(page, "Save")
    expect(page.get_by_role("main").get_by_role("alert").first).to_be_visible()
    page.get_by_label("Offer single sign-on").uncheck()
    press(page, "Save")
    expect(page.get_by_text("Single sign-on saved")).to_be_visible()
    saved = ok(console.api.get("/settings/oidc"))
    assert saved["has_client_secret"] and saved["roles"] == [{"value": "network", "role": "auditor"}]


def test_the_audit_log_is_filtered_and_verified(console):
    ok(console.api.post("/users", json={"name": "carol", "role": "operator"}))
    page = console.open("/audit", role="auditor")
    fill(page, {"Target": "carol"})
    press(page, "Search")
    expect(page).to_have_url(re.compile("target=carol"))
    page.reload()
    expect(page.get_by_role("row")).to_have_count(2)
    press(page, "Added a user")
    expect(dialog(page)).to_contain_text('"role": "operator"')
    submit(page, "Done")

    press(page, "Verify the chain")
    position, digest = page.get_by_text(re.compile(r"^\d+ [0-9a-f]{64}$")).inner_text().split()
    for noted, verdict in (("0" * 64, "does not verify"), (digest, "is intact")):
        press(page, "Check a noted hash")
        fill(page, {"Position and hash": f"{position} {noted}"})
        submit(page, "Check")
        expect(page.get_by_text(f"The chain {verdict}")).to_be_visible()


def test_a_downloaded_backup_is_restored(console):
    commit(console.api, {"timeouts": {"idle_seconds": 77}})
    page = console.open("/backup")
    press(page, "Back up now")
    fill(page, {"Passphrase": PASSPHRASE, "Repeat it": PASSPHRASE})
    submit(page, "Make backup")
    file = downloaded(page, page.get_by_role("link", name="Download it"))
    commit(console.api, {"timeouts": {"idle_seconds": 88}})

    page.get_by_label("Backup file").set_input_files(file)
    fill(page, {"Passphrase": "not the passphrase"})
    press(dialog(page), "Restore")
    expect(dialog(page).get_by_role("alert")).to_contain_text("passphrase")
    fill(page, {"Passphrase": PASSPHRASE})
    submit(page, "Restore")
    expect(page.get_by_text("Its configuration is in force")).to_be_visible()
    assert ok(console.api.get("/config"))["document"]["timeouts"]["idle_seconds"] == 77

    page.get_by_label("Back up on a schedule").check()
    fill(page, {"Backups to keep": "3", "Passphrase": PASSPHRASE, "Repeat it": PASSPHRASE})
    press(page, "Save schedule")
    expect(page.get_by_text("Next backup")).to_be_visible()
    assert ok(console.api.get("/settings/backup"))["keep"] == 3


def test_the_log_is_limited_and_a_client_erased(console, tls_origin):
    round_trip(console.stack, tls_origin())
    wait_for(lambda: ok(console.api.get("/flows"))["items"], "the flow in the log")
    page = console.open("/log")
    fill(page, {"Days to keep flows": "7"})
    page.get_by_label("Leave out the names of bypassed sites").check()
    press(page, "Save")
    submit(page, "Keep fewer")
    expect(page.get_by_text("Log settings saved")).to_be_visible()
    saved = ok(console.api.get("/settings/log"))
    assert (saved["max_days"], saved["omit_bypassed_names"]) == (7, True)

    fill(page, {"Client address or pseudonym": " 127.0.0.1 "})
    press(page, "Erase flows")
    submit(page, "Erase")
    expect(page.get_by_text("Erased 1 flow of 127.0.0.1")).to_be_visible()
    assert not ok(console.api.get("/flows"))["items"]
    capture = downloaded(page, page.get_by_role("link", name="Download plain").first)
    assert capture.read_bytes().startswith(b"\n\r\r\n")

    page = console.open("/log", role="auditor")
    expect(page.get_by_label("Days to keep flows")).to_be_disabled()
    expect(page.get_by_role("button", name="Erase flows")).to_be_hidden()


def test_the_reference_gives_a_curl_line_that_works(console):
    page = console.open("/reference")
    paths = ok(console.api.get("/openapi.json"))["paths"]
    expect(page.get_by_role("main").locator("summary")).to_have_count(sum(map(len, paths.values())))
    fill(page, {"Search operations": "post /users"})
    page.get_by_role("main").locator("summary").click()
    expect(page).to_have_url(re.compile("operation="))
    page.reload()
    expect(page.get_by_text("Needs the scope")).to_contain_text("admin")
    expect(page.get_by_role("main")).to_contain_text("recovery_codes_left")
    token = ok(console.api.post("/tokens", json={"name": "curl"}))["secret"]
    command = f"TOKEN={token}; {page.locator('pre').inner_text()} --noproxy '*' --cacert \"$0\""
    subprocess.run(["sh", "-c", command, console.stack.state / "mgmt/web/cert.pem"], check=True)
    assert ok(console.api.get("/users/NAME"))["sign_in"] == "none"
