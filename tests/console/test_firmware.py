"""The Firmware page and the power buttons, with real bundles. The tests play the boot loader."""

import re
import tempfile

import pytest
from playwright.sync_api import expect

from lab.console import axe_findings, sideways_scroll
from lab.console_appliance import open_appliance
from lab.process import wait_for
from lab.scratch_box import ScratchBox


@pytest.fixture(scope="module")
def appliance(new_stack, tabs, tmp_path_factory):
    """Each test leaves it running 1.0.0 from slot a."""
    with open_appliance(tmp_path_factory.mktemp("firmware"), new_stack, tabs) as appliance:
        yield appliance


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def agree(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def slot(page, name):
    return page.get_by_role("region", name=f"Slot {name}")


@pytest.fixture
def install(tmp_path):
    def run(page, bundle, size=None):
        with tempfile.NamedTemporaryFile(dir=tmp_path, suffix=".mfw", delete=False) as file:
            file.write(bundle)
            file.truncate(size)
        page.get_by_label("Firmware bundle").set_input_files(file.name)
        press(page, "Install")

    return run


def reboot(appliance, page, *into, **options):
    appliance.wait_asked("reboot")
    appliance.switch_off()
    expect(page.get_by_text("The box does not answer yet")).to_be_visible()
    with page.expect_event("load"):
        appliance.boot(*into, **options)


def assert_sound(page):
    assert (axe_findings(page), sideways_scroll(page)) == ([], 0)


def test_each_refusal_is_put_in_plain_words(appliance, install, tmp_path):
    good = appliance.box.bundle()
    magic, manifest, _signature, image = good.split(b"\n", 3)
    refused = {
        "This bundle is not signed": b"\n".join([magic, manifest, b"", image]),
        "a key that the box does not trust": ScratchBox(tmp_path / "stranger").bundle(),
        "was changed after it was signed": good[:-9000] + bytes([good[-9000] ^ 1]) + good[-8999:],
        "This bundle is incomplete": good[:-9000],
    }
    page = appliance.open("/firmware", width=390)
    # It is refused long before the browser has sent it all.
    install(page, b"a disk image", size=200_000_000)
    expect(page.get_by_role("alert")).to_contain_text("This is not a firmware bundle")
    for words, bundle in refused.items():
        install(page, bundle)
        expect(page.get_by_role("alert")).to_contain_text(words)
    assert_sound(page)
    assert appliance.box.ask("firmware_status")["next_boot"] == "a"


def test_a_slow_upload_shows_its_progress_outlasts_another_page_and_can_be_cancelled(appliance, install):
    page = appliance.open("/firmware")
    expect(slot(page, "A")).to_be_visible()
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 200_000}
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", slow)
    install(page, appliance.box.bundle())
    bar = page.get_by_role("progressbar", name="Sending")
    expect(bar).to_have_attribute("aria-valuenow", re.compile(r"^[1-9]\d?$"))
    for name in ("Appliance", "Firmware"):
        page.get_by_role("link", name=name, exact=True).click()
    expect(bar).to_be_visible()
    assert_sound(page)
    press(page, "Cancel")
    expect(page.get_by_role("button", name="Install")).to_be_enabled()
    expect(page.get_by_role("alert")).to_have_count(0)
    wait_for(lambda: appliance.box.ask("firmware_progress")["progress"] is None, "the install to end")
    assert appliance.box.ask("firmware_status")["next_boot"] == "a"


def test_an_older_release_is_asked_about_and_can_be_withdrawn(appliance, install):
    page = appliance.open("/firmware")
    install(page, appliance.box.bundle("0.9.0"))
    expect(page.get_by_role("dialog")).to_contain_text("0.9.0")
    agree(page, "Cancel")
    assert appliance.box.ask("firmware_status")["next_boot"] == "a"
    press(page, "Install")
    agree(page, "Install the older release")
    expect(slot(page, "B")).to_contain_text(re.compile("Armed.*0.9.0", re.S))
    press(page, "Withdraw")
    expect(slot(page, "B")).not_to_contain_text("Armed")
    assert appliance.box.ask("firmware_status")["next_boot"] == "a"


def test_a_trial_that_is_given_up_falls_back_with_an_alarm(appliance, install):
    page = appliance.open("/firmware", dark=True)
    install(page, appliance.box.bundle())
    press(page, "Reboot into 2.0.0")
    agree(page, "Reboot")
    reboot(appliance, page, "b", "2.0.0", cut_off=True)
    expect(page.get_by_text("2.0.0 is on trial")).to_be_visible()
    expect(page.get_by_label("Firmware bundle")).to_have_count(0)
    assert_sound(page)

    press(page, "Give up the trial")
    agree(page, "Give up and reboot")
    reboot(appliance, page, "a", "1.0.0")
    alarm = page.get_by_role("alert").filter(has_text="2.0.0 was not kept")
    expect(alarm).to_contain_text("an operator gave the trial up")
    expect(slot(page, "B")).to_contain_text("Failed")
    assert_sound(page)
    press(page, "Dismiss")
    expect(alarm).to_be_hidden()


def test_an_upgrade_is_confirmed_and_rolled_back(appliance, install):
    page = appliance.open("/firmware")
    install(page, appliance.box.bundle("2.1.0"))
    press(page, "Reboot into 2.1.0")
    agree(page, "Reboot")
    reboot(appliance, page, "b", "2.1.0")
    expect(slot(page, "B")).to_contain_text(re.compile("Running.*Confirmed.*2.1.0", re.S))

    press(slot(page, "A"), "Roll back to it")
    agree(page, "Roll back and reboot")
    appliance.wait_asked("reboot")
    assert appliance.box.ask("firmware_status")["next_boot"] == "a"
    with page.expect_event("load"):
        appliance.boot("a", "1.0.0")
    expect(slot(page, "A")).to_contain_text(re.compile("Running.*Confirmed.*1.0.0", re.S))


def test_after_a_power_off_the_page_waits_for_the_box(appliance):
    page = appliance.open("/appliance", width=390)
    press(page, "Power off")
    agree(page, "Power off")
    appliance.wait_asked("poweroff")
    expect(page.get_by_text("The box is ending its connections")).to_be_visible()
    appliance.switch_off()
    expect(page.get_by_text("The box no longer answers")).to_be_visible()
    assert_sound(page)
    with page.expect_event("load"):
        appliance.boot("a", "1.0.0")
    expect(page.get_by_role("button", name="Reboot")).to_be_visible()
