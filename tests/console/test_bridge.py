"""A bridge set up, watched and changed in the console. The box and its browser are in a namespace with two ports."""

from playwright.sync_api import expect

from lab.console import axe_findings, sideways_scroll


def test_a_bridge_is_chosen_in_the_first_run_and_then_watched(box, wire):
    page = box.open("/welcome?step=traffic", width=390)
    page.get_by_role("radio", name="Bridge").check()
    page.get_by_label("Inside port").select_option("lan0")
    page.get_by_label("Outside port").select_option("wan0")
    page.get_by_role("button", name="Start bridging").click()
    expect(page.get_by_text("Bridging lan0 and wan0")).to_be_visible()
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("curl --noproxy '*'")).to_be_visible()

    page.goto("/status")
    expect(page.get_by_text("lan0 inside, wan0 outside")).to_be_visible()
    expect(page.get_by_text("QUIC crosses the bridge uninspected")).to_be_visible()

    page.goto("/bridge")
    expect(page.get_by_role("row", name="wan0")).to_contain_text("Pair 1, outside")
    wire.ip("client", "link set eth0 down")
    expect(page.get_by_role("row", name="wan0")).to_contain_text("Down with its partner")
    expect(page.get_by_text("No pair has a link")).to_be_visible()
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)
    assert 'margay_port_link{port="lan0",role="inside"} 0' in box.api.get("/metrics").text

    page.get_by_role("link", name="Reject it").click()
    expect(page.get_by_label("Inside port")).to_have_value("lan0")
    page.get_by_label("QUIC", exact=True).select_option("reject")
    page.get_by_label("File for frames").fill("output:frames.pcapng")
    page.get_by_role("button", name="Save to draft").click()
    expect(page.get_by_text("Saved to the draft")).to_be_visible()
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)
    drafted = box.api.get("/config/draft").json()["document"]["bridge"]
    assert drafted == {"pairs": wire.pairs, "quic": "reject", "tap": {"file": "output:frames.pcapng"}}

    page.get_by_role("tab", name="Network stacks").click()
    page.get_by_role("button", name="Add an entry").click()
    page.get_by_role("group", name="Ports", exact=True).get_by_role("button", name="Add an entry").click()
    expect(page.get_by_label("VLAN")).to_be_visible()
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)
