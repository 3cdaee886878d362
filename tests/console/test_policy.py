"""Rules, stored tests, lists and trust, as an operator uses them."""

import re

import pytest
from playwright.sync_api import expect

from lab.console import axe_findings, sideways_scroll
from lab.pki import Identity
from lab.resources import commit

ANY_DRAFT = {"If-Match": "*"}
MOST_ELEMENTS = 4000


@pytest.fixture(autouse=True)
def _empty_policy(console):
    """The draft starts without what earlier tests committed."""
    console.api.delete("/config/draft", headers=ANY_DRAFT).raise_for_status()
    edit(console, rules=None, lists=None, tests=None, policy=None)


def edit(console, **patch):
    console.api.patch("/config/draft", json=patch, headers=ANY_DRAFT).raise_for_status()


def drafted(console):
    return console.api.get("/config/draft").json()["document"]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_role("dialog").get_by_label(label, exact=True)


def submit(page, action="Add to draft"):
    button(page.get_by_role("dialog"), action).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def rows(page):
    return page.get_by_role("list", name="Rules").get_by_role("listitem")


def elements(page):
    return page.evaluate("document.querySelectorAll('*').length")


def test_a_rule_is_added_moved_explained_and_committed(console):
    edit(console, rules=[{"name": "lab", "action": "block", "clients": ["10.1.0.0/16"]}])
    page = console.open("/policy")
    button(page, "Add rule").click()
    field(page, "Rule name").fill("<b>pay/roll</b>")
    field(page, "Host names").fill(".payroll.example, pay*.com")
    field(page, "Clients").fill("10.1.0.0/33")
    for label, mended in [("Host names", ".payroll.example"), ("Clients", "10.1.0.0/16")]:
        button(page, "Add to draft").click()
        expect(field(page, label)).to_have_attribute("aria-invalid", "true")
        field(page, label).fill(mended)
    page.keyboard.press("Escape")
    button(page.get_by_role("dialog", name="Discard your edits?"), "Cancel").click()
    submit(page)
    expect(rows(page).last).to_contain_text("Bypass traffic from 10.1.0.0/16 to .payroll.example")
    expect(page.get_by_text("1 warning about this policy")).to_be_visible()

    page.get_by_label("Host or URL").fill("https://www.payroll.example/slips")
    page.get_by_label("Client address").fill("10.1.2.3")
    button(page, "Explain").click()
    in_force, in_draft = (page.get_by_role("region", name=name) for name in ("In force", "With the draft"))
    expect(in_force).to_contain_text(re.compile("Inspect.*the default action", re.S))
    expect(in_draft).to_contain_text(re.compile("Block.*lab", re.S))
    handle = page.get_by_role("button", name="Move <b>pay/roll</b>")
    handle.press("ArrowUp")
    expect(rows(page).first).to_contain_text("<b>pay/roll</b>")
    expect(handle).to_be_focused()
    expect(in_draft).to_contain_text(re.compile("Bypass.*<b>pay/roll</b>", re.S))
    assert not axe_findings(page)
    question = page.url

    page.get_by_role("tab", name="Tests").click()
    button(page, "Add test").click()
    field(page, "Host").fill("www.payroll.example")
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("test 1 fails")
    button(page, "Edit test 1").click()
    field(page, "Clients").fill("10.1.0.0/16")
    submit(page, "Save to draft")
    expect(page.get_by_role("alert")).to_be_hidden()

    page.get_by_role("link", name="Review and commit").click()
    button(page, "Commit…").click()
    button(page, "Commit").click()
    button(page, "Confirm").click()
    expect(page.get_by_role("timer")).to_be_hidden()
    page.goto(question)
    expect(in_force).to_contain_text(re.compile("Bypass.*<b>pay/roll</b>", re.S))
    expect(in_draft).to_be_hidden()


def test_one_of_thousands_of_rules_is_found_edited_and_dragged(console):
    full = {
        "name": "full",
        "action": "inspect",
        "names": ["a.example"],
        "lists": ["pinning"],
        "clients": ["10.0.0.0/8"],
        "destinations": ["192.0.2.0/24"],
        "ports": [443, "8000-8999"],
        "vlans": [7],
        "tls": True,
        "alpn": ["h2"],
        "ja4": ["t13d1516h2_8daaf6152771_02713d6af862"],
        "issuers": ["Example CA, Inc."],
        "outputs": [],
        "min_tls": "1.3",
        "bad_origin": "warn",
        "revocation": "strict",
        "downgrade_http2": True,
        "expires": "2099-01-31",
    }
    many = [{"name": f"r{n}", "action": "block", "names": [f"h{n}.example"]} for n in range(2000)]
    edit(console, rules=[*many, full])
    page = console.open("/policy?rule=full")
    expect(rows(page)).to_have_count(1)
    button(page, "Edit full").click()
    field(page, "Note").fill("Mine")
    edit(console, node="elsewhere")
    button(page, "Save to draft").click()
    expect(page.get_by_role("dialog")).to_contain_text("The draft changed while you were working")
    submit(page, "Save to draft")
    assert drafted(console)["rules"][-1] == full | {"note": "Mine"}

    page.get_by_role("button", name="Move full").press("Home")
    # Until then the page takes no other move.
    expect(page.get_by_text("full is now rule 1 of")).to_be_attached()
    expect(rows(page).nth(1)).to_contain_text("h0.example")
    expect(page.get_by_role("button", name="Move full")).to_be_focused()
    assert elements(page) < MOST_ELEMENTS
    page.get_by_role("button", name="Move r0:").drag_to(rows(page).nth(2))
    expect(page.get_by_text("r0 is now rule 3 of")).to_be_attached()
    page.get_by_label("Filter rules").fill("h1999.")
    page.get_by_label("On: r1999").click()
    expect(rows(page)).to_contain_text("Off")
    rules = drafted(console)["rules"]
    assert [rule["name"] for rule in rules[:3]] == ["full", "r1", "r0"]
    assert rules[-1] == many[-1] | {"enabled": False}


def test_a_colleagues_commit_of_the_draft_does_not_stop_an_edit(console):
    edit(console, rules=[{"name": "shared", "action": "block", "names": ["a.example"]}])
    page = console.open("/policy")
    button(page, "Edit shared").click()
    field(page, "Note").fill("Mine")
    commit(console.api)
    submit(page, "Save to draft")
    assert [rule["note"] for rule in drafted(console)["rules"]] == ["Mine"]


def test_a_dirty_list_is_previewed_before_it_is_added(console):
    page = console.open("/lists", width=390)
    button(page, "Add list").click()
    field(page, "List name").fill("dirty")
    field(page, "Names and networks").fill("good.example\n*.co.uk\npay*.com\n10.1.2.3/8\n.fine.example")
    button(page, "Preview").click()
    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_contain_text("3 usable entries, 2 lines left out, 1 warning")
    expect(preview.get_by_role("row", name="pay*.com")).to_contain_text(re.compile(r"3.*Left out", re.S))
    expect(preview.get_by_role("row", name="*.co.uk")).to_contain_text("Warning")
    assert "lists" not in drafted(console)
    assert not axe_findings(page)

    field(page, "Names and networks").fill("good.example")
    expect(preview).to_be_hidden()
    field(page, "Bypass everything in this list").check()
    button(page, "Preview").click()
    submit(page)
    expect(page.get_by_text("This list is only in the draft")).to_be_visible()
    assert not sideways_scroll(page)
    assert drafted(console)["policy"]["bypass_lists"] == ["finance", "health", "pinning", "dirty"]

    button(page, "Edit").click()
    button(page, "Edit its text").click()
    expect(field(page, "Names and networks")).to_have_value("good.example")
    button(page, "Preview").click()
    submit(page, "Save to draft")
    button(page, "Delete").click()
    button(page, "Delete list").click()
    expect(page.get_by_role("table", name="Lists")).to_be_visible()
    assert "lists" not in drafted(console)


def test_a_million_names_are_uploaded_searched_and_paged(console, tmp_path):
    file = tmp_path / "million.txt"
    file.write_text("".join(f".h{n:06}.example\n" for n in range(1_000_000)))
    page = console.open("/lists")
    button(page, "Add list").click()
    page.get_by_role("radio", name="Upload").check()
    field(page, "List file").set_input_files(file)
    button(page, "Preview").click()
    patience = 120  # for an unoptimised daemon on a loaded machine
    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_contain_text("1,000,000 usable entries", timeout=patience * 1000)
    submit(page)
    console.api.post("/config/commit", json={}, headers=ANY_DRAFT, timeout=patience).raise_for_status()

    entries = page.get_by_role("table", name="Entries").locator("tbody tr")
    expect(entries).to_have_count(50)
    first = entries.first.text_content()
    page.get_by_label("Page", exact=True).fill("20000")
    page.keyboard.press("Enter")
    expect(page.get_by_text("999,951–1,000,000 of 1,000,000")).to_be_visible()
    expect(entries.first).not_to_have_text(first)
    expect(button(page, "Next")).to_be_disabled()
    assert elements(page) < MOST_ELEMENTS

    page.get_by_label("Search the entries").fill("h76543")
    expect(entries).to_have_count(10)
    page.get_by_label("Search the entries").fill("www.h765432.example")
    expect(page.get_by_text("is covered by")).to_contain_text(".h765432.example, line 765,433")


def test_a_root_is_previewed_added_and_removed(console, tmp_path):
    corporate = Identity.root(tmp_path, "Corporate Root")
    page = console.open("/trust")
    button(page, "Add roots").click()
    field(page, "Or paste PEM").fill("no certificate")
    button(page, "Preview").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    field(page, "Certificate file").set_input_files(corporate.cert_file)
    submit(page)
    expect(page.get_by_role("list", name="Extra roots")).to_contain_text("Corporate Root")
    assert len(drafted(console)["trust"]["extra_roots"]) == 1

    page.get_by_label("Revocation checks").select_option("strict")
    button(page, "Remove Corporate Root").click()
    button(page, "Remove").click()
    expect(page.get_by_role("list", name="Extra roots")).to_be_hidden()
    button(page, "Save to draft").click()
    expect(button(page, "Undo edits")).to_be_hidden()
    trust = drafted(console)["trust"]
    assert trust["revocation"] == "strict"
    assert not trust.keys() & {"extra_roots", "fetch_seconds"}
