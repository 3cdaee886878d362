"""The CA's pages and the page for users, with curl as the client."""

import re

import pytest
from cryptography import x509
from playwright.sync_api import expect

from lab.console import axe_findings, sideways_scroll
from lab.origin import http
from lab.pki import Identity
from lab.process import run, wait_for

READY, LAGGING = "127.0.0.2", "127.0.0.3"
UNTRUSTED = 60


@pytest.fixture
def visit(console, tls_origin):
    """curl's result, for a client at that address which trusts that file alone."""
    origin = tls_origin(http(b"hello"))

    def fetch(trusted, address="127.0.0.1", *options):
        route = ["--proxy", console.stack.proxy_url, "--noproxy", "", "--interface", address]
        return run("curl", *route, "--cacert", trusted, *options, origin.url, check=False)

    return fetch


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def dialog(page):
    return page.get_by_role("dialog").or_(page.get_by_role("alertdialog"))


def saved(place, page, button, folder):
    with page.expect_download() as download:
        press(place, button)
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def test_the_trust_check_says_no_and_yes_and_nothing_about_others(console, visit, root, tmp_path):
    page = console.open("/trust-this-network?for=curl", role=None, width=390)
    installed = saved(page, page, "Download the certificate", tmp_path)
    printed = run("openssl", "x509", "-noout", "-fingerprint", "-sha256", "-in", installed).stdout.decode()
    expect(page.get_by_text(printed.partition("=")[2].strip())).to_be_visible()
    expect(page.get_by_text(f"{installed.name} >")).to_be_visible()

    def check(client, seconds=600, **options):
        return client.get("/public/trust-check", params={"seconds": seconds}, **options).json()

    press(page, "Start the check")
    assert visit(installed, "127.0.0.9").returncode == 0
    neighbour, own = console.stack.client("127.0.0.9"), console.stack.client()
    wait_for(lambda: check(neighbour)["accepted"], "the neighbour's handshake")
    forged = {"X-Margay-Client": "127.0.0.9", "X-Forwarded-For": "127.0.0.9"}
    assert check(own, headers=forged) == {"address": "127.0.0.1", "accepted": [], "refused": []}
    expect(page.get_by_text("Waiting for a connection from this device")).to_be_visible()

    assert visit(root.cert_file).returncode == UNTRUSTED
    expect(page.get_by_text("This device does not trust the certificate")).to_be_visible()
    wait_for(lambda: not check(own, 2)["refused"], "the refusal to lie in the past")
    press(page, "Check again")
    assert visit(installed).returncode == 0
    expect(page.get_by_text("This device trusts the certificate")).to_be_visible()
    assert visit(root.cert_file).returncode == UNTRUSTED
    expect(page.get_by_text("Only some programs trust it")).to_be_visible()
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)


def test_a_rollover_shows_the_client_that_is_not_ready(console, visit, tmp_path):
    old_root = tmp_path / "old.pem"
    old_root.write_bytes(console.stack.ca.read_bytes())
    page = console.open("/ca")
    old = page.get_by_role("group", name=console.api.get("/public/ca").json()["items"][0]["name"])
    new = page.get_by_role("group", name="Second <b>CA")

    def step(card, button, consent):
        press(card, button)
        press(dialog(page), consent)

    press(page, "New CA")
    page.get_by_label("Name", exact=True).fill("Second <b>CA")
    press(page, "Generate the root")
    new_root = saved(new, page, "Download the root", tmp_path)
    assert visit(old_root, LAGGING).returncode == 0

    press(new, "Try on some clients")
    page.get_by_label("Client networks").fill("127.0.0.2/31")
    press(page, "Run the trial")
    expect(new.get_by_text("On trial", exact=True)).to_be_visible()
    assert visit(new_root, READY).returncode == 0
    assert visit(old_root, LAGGING).returncode == UNTRUSTED
    assert visit(old_root).returncode == 0
    expect(new.get_by_role("row", name=READY)).to_contain_text("Ready")
    expect(new.get_by_role("row", name=LAGGING)).to_contain_text("Not ready")
    assert axe_findings(page) == []
    # The question counts from the page's poll, which the table may be ahead of.
    expect(new.get_by_text("1 not ready")).to_be_visible()
    press(new, "Activate for everyone")
    expect(dialog(page)).to_contain_text("1 client is not ready")
    press(dialog(page), "Cancel")

    assert visit(new_root, LAGGING).returncode == 0
    expect(new.get_by_text("0 not ready")).to_be_visible()
    step(new, "Activate for everyone", "Activate")
    expect(new.get_by_text("Active", exact=True)).to_be_visible()
    assert visit(new_root).returncode == 0

    step(old, "Roll back to this CA", "Roll back")
    expect(old.get_by_text("Active", exact=True)).to_be_visible()
    assert visit(old_root).returncode == 0
    step(new, "Roll back to this CA", "Roll back")
    step(old, "Retire", "Destroy the key")
    expect(page.get_by_role("cell", name="Destroyed")).to_be_visible()
    assert console.stack.ca.read_bytes() == new_root.read_bytes()

    shown = visit(new_root, READY, "-o", "/dev/null", "-w", "%{certs}").stdout
    leaf = x509.load_pem_x509_certificate(shown[shown.index(b"-----BEGIN") :])
    page.goto(f"/ca?tab=ledger&find={leaf.serial_number:x}")
    expect(page.get_by_text("This box issued it")).to_be_visible()
    page.get_by_label("Or choose the certificate").set_input_files(Identity.root(tmp_path).leaf().cert_file)
    expect(page.get_by_text("This box did not issue it")).to_be_visible()
    press(page, "Verify the ledger")
    expect(page.get_by_text("The chain is unbroken")).to_be_visible()


def test_an_import_names_each_defect_and_a_locked_key_is_unlocked(console, tmp_path):
    corporate = Identity.root(tmp_path, "Corporate Root")
    page = console.open("/ca", dark=True)
    press(page, "New CA")
    page.get_by_role("radio", name="Import a CA").check()

    def add(*files):
        for file in files:
            page.get_by_label("Add a file").set_input_files(file)

    bad, good = corporate.leaf(days=(-30, -1)), corporate.intermediate("Imported CA", days=(-1, 30))
    bad_files = (bad.cert_file, bad.key_file)
    add(corporate.cert_file, *bad_files)
    press(page, "Check and import")
    defects = page.get_by_role("list", name="Defects")
    expect(defects).to_contain_text("Not a CA")
    expect(defects).to_contain_text("Expired")
    assert axe_findings(page) == []

    for file in bad_files:
        press(page, f"Remove {file.name}")
    add(good.cert_file, good.key_file)
    page.get_by_label("Keep the key").select_option("encrypted")
    for label in ("Passphrase for the key", "Repeat the passphrase"):
        page.get_by_label(label).fill("open sesame")
    press(page, "Check and import")
    expect(page.get_by_role("group", name="Imported CA")).to_contain_text(re.compile("expires in (29|30) days"))
    expect(page.get_by_text("Done, with warnings")).to_be_visible()

    console.stack.kill("margayd")
    console.stack.wait_healthy()
    page.get_by_label("Passphrase or PIN").fill("open sesame")
    press(page, "Unlock")
    expect(page.get_by_text("Locked: Imported CA")).to_be_hidden()
    assert "locked" not in {ca["key"]["state"] for ca in console.api.get("/ca").json()["items"]}

    press(page, "New CA")
    page.get_by_role("radio", name="Request from your PKI").check()
    page.get_by_label("Name", exact=True).fill("Requested CA")
    press(page, "Create the request")
    request, signed = saved(page, page, "Download the request", tmp_path), tmp_path / "signed.cer"
    issuer = ["-CA", corporate.cert_file, "-CAkey", corporate.key_file]
    run("openssl", "x509", "-req", "-in", request, *issuer, "-copy_extensions", "copy", "-days", 400, "-out", signed)
    add(signed, corporate.cert_file)
    press(page, "Check and import")
    expect(page.get_by_role("group", name="Requested CA")).to_contain_text("Published, not signing")

    page = console.open("/ca", role="auditor", width=390)
    expect(page.get_by_text("Only an administrator can")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("New CA|Activate|Discard"))).to_have_count(0)
    assert sideways_scroll(page) == 0
