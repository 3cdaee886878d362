"""The balancer's page, in front of real nginx backends."""

import ssl

import httpx
from playwright.sync_api import expect

from lab.balancer import Backend
from lab.client import Client, client_context
from lab.console import axe_findings, sideways_scroll
from lab.daemon import authority
from lab.process import free_port, wait_for
from lab.resources import commit, ok


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_role("dialog").get_by_label(label, exact=True)


def save(page):
    button(page, "Save to draft").click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def upload_identity(page, identity):
    for label, file in (("Certificate", identity.cert_file), ("Private key", identity.key_file)):
        group = page.get_by_role("group", name=label, exact=True)
        group.locator("input[type=file]").set_input_files(file)
        expect(group).to_contain_text("(stored)")


def drafted(console, section):
    return ok(console.api.get("/config/draft"))["document"][section]


def test_a_service_is_published_watched_and_drained(console, cleanup, tmp_path, root, identity):
    backends = [cleanup(Backend(tmp_path / name, name)) for name in ("one", "two")]
    one, two = (authority(backend.address) for backend in backends)
    listen = ("127.0.0.1", free_port())
    page = console.open("/balancer")

    button(page, "Add a pool").click()
    field(page, "Name").fill("web")
    field(page, "Backends").fill("web1")
    field(page, "Health check").select_option(label="HTTP")
    field(page, "Path").fill("/health")
    field(page, "Interval (ms)").fill("200")
    field(page, "Timeout (ms)").fill("5000")
    button(page, "Save to draft").click()
    expect(field(page, "Backends")).to_have_attribute("aria-invalid", "true")
    field(page, "Backends").fill(f"{one}\r\n{two}\r\n")
    assert axe_findings(page) == []
    save(page)

    button(page, "Add a virtual server").click()
    field(page, "Name").fill("shop")
    field(page, "Virtual address").fill(authority(listen))
    # What was typed for another kind is not sent.
    field(page, "Kind").select_option(label="Direct server return")
    field(page, "Interface").fill("eth7")
    field(page, "Kind").select_option(label="TLS termination")
    upload_identity(page, identity)
    assert axe_findings(page) == []
    save(page)
    assert set(drafted(console, "virtual_servers")[0]) == {"name", "listen", "pool", "certificates"}
    expect(row(page, "shop")).to_contain_text("New in draft")
    commit(console.api)
    # Or an edit before the page's next poll would be refused as stale.
    page.reload()

    backends[1].set_sick(True)
    expect(row(page, two)).to_contain_text("503")
    expect(row(page, "shop")).to_contain_text("Degraded")
    with Client(console.stack, listen).handshake(context=client_context(root.cert_file)) as client:
        client.send(b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
        client.recv_until(b"\r\n\r\none")
        button(page, f"Edit {one}").click()
        field(page, "Weight").fill("4")
        save(page)
        button(page, f"Drain {one}").click()
        expect(page.get_by_role("alertdialog").or_(page.get_by_role("dialog"))).to_contain_text("the last backend")
        button(page, "Drain").click()
        expect(row(page, one)).to_contain_text("Draining")
        assert axe_findings(page) == []
    expect(row(page, one)).to_contain_text("Drained")
    assert drafted(console, "pools")[0]["backends"][0] == {"address": one, "weight": 4, "state": "drain"}
    button(page, f"Enable {one}").click()
    expect(row(page, one)).to_contain_text("Up")
    page.set_viewport_size({"width": 390, "height": 844})
    wait_for(lambda: sideways_scroll(page) == 0, "the page to fit a telephone")

    page = console.open("/balancer", role="auditor")
    expect(row(page, one)).to_contain_text("Changed in draft")
    assert set(page.get_by_role("main").get_by_role("button").all_inner_texts()) == {"Settings"}
    page.get_by_role("row").get_by_role("link", name="Flows").click()
    page.get_by_text("origin.test").first.click()
    expect(page.get_by_role("link", name="Flows to this backend")).to_be_visible()

    page.goto("/status")
    expect(page.get_by_text("User space, as set")).to_be_visible()


def test_a_streaming_server_publishes_an_upload(console, root, identity):
    port = free_port()
    page = console.open("/balancer")
    button(page, "Add a virtual server").click()
    field(page, "Name").fill("media")
    field(page, "Virtual address").fill(f"127.0.0.1:{port}")
    field(page, "Kind").select_option(label="Streaming")
    field(page, "Pool").select_option("")
    field(page, "Content folder").fill("films")
    upload_identity(page, identity)
    save(page)
    commit(console.api)
    expect(row(page, "media")).to_contain_text("Up")

    page.get_by_label("Subfolder").fill("new/")
    file = {"name": "a #1.txt", "mimeType": "text/plain", "buffer": b"the reel"}
    page.get_by_label("Publish a file").set_input_files(file)
    expect(row(page, "new/a #1.txt")).to_be_visible()
    assert axe_findings(page) == []
    with httpx.Client(verify=ssl.create_default_context(cafile=root.cert_file), trust_env=False) as client:
        url = f"https://127.0.0.1:{port}/new/a%20%231.txt"
        assert client.get(url).content == b"the reel"
        button(page, "Delete new/a #1.txt").click()
        button(page, "Delete").click()
        expect(page.get_by_text("No files yet.")).to_be_visible()
        # nginx trusts its descriptor of a file for up to a second.
        wait_for(lambda: client.get(url).status_code == 404, "the file to be withdrawn")
