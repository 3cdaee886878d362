"""Flows and suggestions, with real clients."""

import contextlib
import csv
import re
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from lab.client import Client, client_context, connect_tls, hello_for, round_trip
from lab.daemon import NAME
from lab.drafting import put_in_force

PHONE, LAPTOP = "127.0.0.2", "127.0.0.3"
BANK, CHAT, GAME = "bank.test", "chat.test", "game.test"


@pytest.fixture
def origin(tls_origin, root):
    return tls_origin(identity=root.leaf(NAME, BANK, CHAT, GAME))


def works(console, origin, name, source, trusted):
    with Client(console.stack, source=source).connect(origin) as client:
        try:
            assert client.handshake(name, client_context(trusted)).echoes()
        except ssl.SSLError:
            return False
        client.finish()
    return True


def rows(page):
    return page.get_by_role("group", name="Flows").get_by_role("button")


def detail(page):
    return page.get_by_role("region", name="Flow detail")


def button(within, name):
    return within.get_by_role("button", name=name, exact=isinstance(name, str))


def search(page, text):
    box = page.get_by_role("combobox", name="Filter")
    box.fill(text)
    box.press("Enter")
    return box


def test_a_pinning_client_fails_is_bypassed_from_its_flow_and_succeeds(console, origin, root):
    page = console.open(f"/flows?filter={BANK}")
    expect(page.get_by_text("No flow matches")).to_be_visible()
    assert not works(console, origin, BANK, PHONE, root.cert_file)

    rows(page).click()
    expect(detail(page)).to_contain_text("The client does not trust the CA")
    issuers = detail(page).get_by_role("row", name="Issuer").get_by_role("cell")
    expect(issuers).to_have_count(2)
    assert len(set(issuers.all_inner_texts())) == 2
    button(page, "Bypass this host").click()
    page.get_by_label("Expires").select_option(label="In a day")
    page.get_by_label("Note").fill("The banking app")
    button(page, "Bypass now").click()
    expect(detail(page)).to_contain_text("Bypassed from now on")

    assert works(console, origin, BANK, PHONE, root.cert_file)
    button(page, "Show 1 new").click()
    expect(rows(page).first).to_contain_text(re.compile("bypass", re.IGNORECASE))
    assert not works(console, origin, BANK, LAPTOP, root.cert_file)
    (rule,) = console.api.get("/config").json()["document"]["rules"]
    assert rule["note"] == "The banking app"
    assert timedelta(hours=23) < datetime.fromisoformat(rule["expires"]) - datetime.now(UTC) <= timedelta(hours=24)


def test_an_origin_that_does_not_verify_is_bypassed_only_with_a_waiver(console, tls_origin, root):
    origin = tls_origin(identity=root.leaf(NAME))
    assert not works(console, origin, "misnamed.test", LAPTOP, root.cert_file)
    page = console.open("/flows?filter=misnamed.test", width=390)
    rows(page).click()
    button(page, "Bypass this host").click()
    expect(button(page, "Bypass now")).to_be_disabled()
    page.get_by_label("Do not check the origin").check()
    button(page, "Bypass now").click()
    expect(detail(page)).to_contain_text("Bypassed from now on")

    lenient = client_context(root.cert_file)
    lenient.check_hostname = False
    with Client(console.stack, source=LAPTOP).connect(origin) as client:
        assert client.handshake("misnamed.test", lenient).echoes()


def test_a_suggestion_is_dismissed_restored_and_bypassed_for_all(console, origin, root):
    assert works(console, origin, NAME, PHONE, console.stack.ca)

    def is_suggested():
        assert not works(console, origin, CHAT, PHONE, root.cert_file)
        return CHAT in [item.get("name") for item in console.api.get("/suggestions").json()["items"]]

    console.stack.wait_until(is_suggested, "the suggestion")
    page = console.open("/suggestions")
    button(page, f"Dismiss {CHAT}").click()
    expect(page.get_by_role("heading", name=CHAT)).to_have_count(0)
    page.get_by_role("tab", name="Dismissed").click()
    button(page, f"Restore {CHAT}").click()
    expect(page.get_by_text("Nothing is dismissed")).to_be_visible()
    page.get_by_role("tab", name="To review").click()

    button(page, f"Bypass {CHAT}").click()
    page.get_by_label("All clients").check()
    button(page, "Bypass now").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("heading", name=CHAT)).to_have_count(0)
    assert works(console, origin, CHAT, LAPTOP, root.cert_file)


def test_an_automatic_exemption_is_listed_and_ended(console, origin, root):
    put_in_force(console.api, pinning={"auto_bypass": True})
    assert works(console, origin, NAME, PHONE, console.stack.ca)
    console.stack.wait_until(lambda: works(console, origin, GAME, PHONE, root.cert_file), "the exemption")

    page = console.open("/suggestions?tab=exemptions&q=game")
    button(page.get_by_role("row", name=f"{GAME} {PHONE}"), "End").click()
    button(page, "End exemption").click()
    expect(page.get_by_text("The exemption has ended")).to_be_visible()
    assert GAME not in [item["name"] for item in console.api.get("/exemptions").json()["items"]]


def test_a_hostile_server_name_is_shown_as_text(console, origin):
    hostile = '<img src=x onerror="alert(1)">*'
    stand_in = "x" * len(hostile)
    with Client(console.stack, source="127.0.0.4").connect(origin) as client:
        client.send(hello_for(stand_in).replace(stand_in.encode(), hostile.encode()))
        client.recv_all()

    page = console.open("/flows?filter=127.0.0.4")
    rows(page).filter(has_text=hostile).click()
    expect(detail(page).get_by_role("heading", name=hostile)).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    expect(button(page, "Bypass this host")).to_have_count(0)
    page.get_by_role("link", name="Flows to this host").click()
    expect(page.get_by_role("combobox", name="Filter")).to_have_value(re.compile("^name:"))
    expect(rows(page)).to_contain_text([hostile])


def test_a_search_is_helped_survives_a_reload_and_is_exported(console, origin):
    for _ in range(3):
        round_trip(console.stack, origin)
    page = console.open("/flows")
    box = search(page, "port:1 nmae:x")
    expect(page.get_by_role("alert").filter(has_text="did you mean name").locator("mark")).to_have_text("nmae:x")

    box.fill(f"port:{origin.address[1]} act")
    expect(page.get_by_role("listbox", name="Completions")).to_be_visible()
    for key in ["ArrowDown", "Enter"] * 2 + ["Enter"]:
        box.press(key)
    wanted = f"port:{origin.address[1]} action:inspect"
    expect(box).to_have_value(wanted)
    expect(rows(page)).to_have_count(3)
    page.get_by_role("tab", name="History").click()
    page.get_by_label("Time range").select_option(label="Last hour")
    rows(page).first.click()
    for key in ("j", "ArrowDown", "k"):
        page.keyboard.press(key)
    expect(rows(page).nth(1)).to_have_attribute("aria-current", "true")

    page.reload()
    expect(box).to_have_value(wanted)
    expect(page.get_by_label("Time range")).to_have_value("1h")
    expect(rows(page).nth(1)).to_have_attribute("aria-current", "true")
    expect(detail(page).get_by_role("row", name="Version").get_by_role("cell")).to_have_text(["TLS 1.3"] * 2)
    with page.expect_download() as download:
        button(page, "Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [line["name"] for line in csv.DictReader(file)] == [NAME] * 3


def test_an_open_flow_is_ended(console, origin):
    page = console.open("/flows?view=open")
    with connect_tls(console.stack, origin) as client:
        assert client.echoes()
        rows(page).click()
        button(detail(page), "End flow").click()
        button(page.get_by_role("dialog"), "End flow").click()
        page.get_by_role("link", name="Find it in the history").wait_for()
        assert client.event().reason == "ended_by_operator"


def test_the_live_view_comes_back_after_an_outage_with_what_it_missed(console, origin):
    page = console.open(f"/flows?filter=port:{origin.address[1]}")
    round_trip(console.stack, origin)
    expect(rows(page)).to_have_count(1)
    with console.stack.outage("api"):
        expect(page.get_by_text("Not connected", exact=True)).to_be_visible()
        round_trip(console.stack, origin)
    console.stack.wait_healthy()
    expect(rows(page)).to_have_count(2)
    expect(page.get_by_text("Not connected", exact=True)).to_have_count(0)


@contextlib.contextmanager
def flood(stack, per_second):
    """Real flows, to a port that refuses them."""
    done = threading.Event()

    def send(request):
        while not done.is_set():
            began = time.monotonic()
            for _ in range(per_second // 10):
                with socket.create_connection(stack.proxy) as client:
                    client.sendall(request)
                    client.recv(1000)
            done.wait(began + 0.1 - time.monotonic())

    with socket.socket() as closed, ThreadPoolExecutor(1) as pool:
        closed.bind(("127.0.0.1", 0))
        sender = pool.submit(send, f"CONNECT 127.0.0.1:{closed.getsockname()[1]} HTTP/1.1\r\n\r\n".encode())
        try:
            yield
        finally:
            done.set()
        sender.result()


def test_a_flood_leaves_the_page_small_and_usable(console):
    page = console.open("/flows")
    with flood(console.stack, per_second=1000):
        expect(page.get_by_text("The newest 2,000 flows")).to_be_visible(timeout=120_000)
        page.get_by_role("group", name="Flows").hover()
        expect(button(page, re.compile("Show .* new"))).to_be_visible()
        held = rows(page).evaluate_all("rows => rows.map(row => row.dataset.flow)")
        assert 5 < len(held) < 80

        rows(page).nth(3).click()
        expect(page).to_have_url(re.compile(f"flow={held[3]}$"))
        expect(detail(page)).to_contain_text("nothing listens on that port")
        button(page, re.compile("Show .* new")).click()
        expect(rows(page).first).not_to_have_attribute("data-flow", held[0])
        expect(page.get_by_text("The newest 2,000 flows")).to_be_visible()
        assert page.locator("*").count() < 2000
