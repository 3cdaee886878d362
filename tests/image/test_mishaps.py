"""A new box gets bad bundles, a power cut, a release that does not boot and a full disk, and is then erased."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from lab import guest_disk
from lab.drafting import problem, put_in_force
from lab.guest import ADMINISTRATOR, BOOT_DEADLINE, CHEAP_TLS, pieces_of
from lab.guest_keys import all_keys, management_keys
from lab.process import run

# Little, so that the data partition is quickly filled.
EXTRA_BYTES = 0
PLATFORMS = {"debian-amd64", "freebsd-amd64"}
MIB = 1 << 20
DEAD_BATTERY = datetime(2001, 1, 1, tzinfo=UTC)


class PowerCut(Exception):
    pass


@pytest.fixture(scope="module")
def bad_bundles(guest, releases, tmp_path_factory):
    """By the reason that each must be refused for. Their slot image is small, since none gets as far as a boot."""
    folder, platform = tmp_path_factory.mktemp("bundles"), guest.get("/firmware")["platform"]
    (folder / "slot").write_bytes(os.urandom(2 * MIB))
    run("margay-firmware", "keygen", "--out", folder / "stranger")

    def pack(key=releases / "signing.key", version="9000.1.0", platform=platform):
        flags = ("--key", key, "--version", version, "--platform", platform)
        run("margay-firmware", "pack", *flags, "--image", folder / "slot", "--out", folder / "bundle")
        return (folder / "bundle").read_bytes()

    sound = pack()
    return {
        "unsigned": without_signature(sound),
        "wrong_key": pack(key=folder / "stranger/signing.key"),
        "foreign_platform": pack(platform=min(PLATFORMS - {platform})),
        "downgrade": pack(version="0.0.0"),
        "altered": sound[:-MIB] + bytes([sound[-MIB] ^ 1]) + sound[1 - MIB :],
        "truncated": sound[:-MIB],
    }


@pytest.fixture(scope="module")
def at_first(guest):
    return guest_disk.what_boots(guest.disk, "a")


def without_signature(bundle):
    magic, manifest, _signature, image = bundle.split(b"\n", 3)
    return b"\n".join([magic, manifest, b"", image])


def test_a_second_fresh_box_is_put_to_work(guest, traffic, notes):
    guest.power_on()
    guest.meet()
    guest.set_up()
    traffic.deploy()
    notes["keys of the unlucky box"] = all_keys(guest, traffic)


@pytest.mark.parametrize("reason", ["unsigned", "wrong_key", "foreign_platform", "downgrade", "altered", "truncated"])
def test_a_bad_bundle_is_refused_and_changes_nothing_that_boots(guest, bad_bundles, at_first, reason):
    idle = guest_disk.digest(guest.disk, "margay-b", 4 * MIB)
    refusal = guest.upload(bad_bundles[reason], len(bad_bundles[reason]))
    assert problem(refusal) == (422, reason), refusal.text
    assert guest_disk.what_boots(guest.disk, "a") == at_first
    if reason not in ("altered", "truncated"):
        assert guest_disk.digest(guest.disk, "margay-b", 4 * MIB) == idle
    assert (guest.get("/firmware")["next_boot"], guest.slots()["b"]) == ("a", (None, "empty"))


def test_a_power_cut_during_an_install_leaves_a_box_that_boots(guest, traffic, releases, notes):
    bundle, (version, _) = releases / "good.mfw", guest.slots()["a"]
    idle = guest_disk.digest(guest.disk, "margay-b", 16 * MIB)
    notes["a time after the first boot"] = guest.get("/system")["time"]

    def until_the_slot_is_being_written():
        for number, piece in enumerate(pieces_of(bundle)):
            yield piece
            if number % 8 == 7 and guest_disk.digest(guest.disk, "margay-b", 16 * MIB) != idle:
                guest.cut_power()
                raise PowerCut

    with pytest.raises(PowerCut):
        guest.upload(until_the_slot_is_being_written(), bundle.stat().st_size)
    place = len(guest.console())
    guest.power_on(clock=DEAD_BATTERY)
    guest.wait_release(version, "a)", place)
    guest.wait_healthy()
    assert guest.slots() == {"a": (version, "confirmed"), "b": (None, "empty")}
    traffic.wait_flowing()


def test_the_clock_does_not_start_before_its_last_known_time(guest, notes):
    known, now = notes["a time after the first boot"], guest.get("/system")["time"]
    # The time is not stored every second.
    assert datetime.fromisoformat(now) > datetime.fromisoformat(known) - timedelta(minutes=15)


def test_a_release_that_does_not_boot_falls_back_with_an_alarm(guest, traffic, releases):
    guest.install(releases / "no-boot.mfw").raise_for_status()
    (good, _), (bad, state) = guest.slots()["a"], guest.slots()["b"]
    assert state == "armed"
    place = guest.reboot()
    guest.wait_release(good, "a)", place)
    guest.wait_api("/firmware", lambda status: status["fallback"], "the fallback", 2 * BOOT_DEADLINE)
    guest.wait_alarm("firmware_fallback", mentioning=bad)
    assert guest.slots() == {"a": (good, "confirmed"), "b": (bad, "failed")}
    assert f"Version: {bad}" not in guest.console(place)
    traffic.wait_flowing()


def test_a_full_data_partition_does_not_stop_traffic(guest, traffic):
    put_in_force(guest.api, mirror={"pcap": "output:filler.pcapng", "disk_mib": 100_000, "mtu": 576})
    for _ in range(guest.data_disk()["bytes"] // (16 * MIB) + 1):
        place = len(guest.console())
        try:
            traffic.exchange(16, **CHEAP_TLS)
        except (AssertionError, OSError):
            # An overloaded emulator can deny a worker its heartbeat. That is excused only while the disk has room.
            if guest.data_disk()["free_bytes"] <= 16 * MIB:
                raise
            guest.wait_console("its heartbeat stopped", place, 60)
        if guest.data_disk()["free_bytes"] < MIB:
            break
    # The last round may just have fitted, and only a write that fails raises the alarm.
    traffic.exchange(2, **CHEAP_TLS)
    guest.wait_alarm("disk_write_failed")
    guest.wait_api("/system", lambda box: "disk_full" in [notice["kind"] for notice in box["notices"]], "the notice")
    assert guest.data_disk()["free_bytes"] < MIB
    with guest.monitor.listening() as mirror:
        for _ in range(3):
            word, _ = traffic.exchange(1)
        mirror.wait(lambda frame: word in frame.payload, "the request on the mirror port")


def test_the_menus_factory_reset_erases_keys_accounts_and_settings(guest, notes):
    place = len(guest.console())
    guest.type_line("")
    place = guest.answer(r"Choice \[1-5\]: ", "4", place)
    place = guest.answer("Type ERASE to go on: ", "ERASE", place)
    guest.meet(place)
    assert set(management_keys(guest).values()).isdisjoint(notes["keys of the unlucky box"].values())
    assert guest.api.post("/session", json=ADMINISTRATOR).status_code == 401
    guest.set_up()
    assert guest.get("/system/settings")["settings"]["traffic"]["ports"] == []
    assert guest.get("/flows")["items"] == []
