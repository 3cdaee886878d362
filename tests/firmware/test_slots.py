"""Installing, trying, confirming and rolling back, with each boot loader."""

import json
import subprocess
import time

import pytest

from lab.process import run
from lab.slots import (
    BAD_HEADS,
    BAD_IMAGES,
    DEBIAN,
    FIRMWARE,
    FREEBSD,
    MIB,
    OFFSETS,
    SLOT_SIZE,
    Signer,
    SlotBox,
    firmware,
    flip,
    slot_image,
)

A1, B2 = ("a", "1.0.0"), ("b", "2.0.0")


@pytest.fixture(scope="module", params=[DEBIAN, FREEBSD])
def factory(request, tmp_path_factory):
    return SlotBox(tmp_path_factory.mktemp("box"), request.param, Signer(tmp_path_factory.mktemp("keys"))).flash()


@pytest.fixture
def box(factory, tmp_path):
    return factory.copy(tmp_path / "box")


def test_an_upgrade(box):
    before = box.disk.read_bytes()
    assert box.do("status") == {
        "platform": box.platform,
        "running": "a",
        "on_trial": False,
        "next_boot": "a",
        "slots": [
            {"name": "a", "version": "1.0.0", "state": "confirmed", "installed": None},
            {"name": "b", "version": None, "state": "empty", "installed": None},
        ],
        "fallback": None,
        "trusted_keys": [box.signer.fingerprint],
    }
    assert box.install("2.0.0") == {"slot": "b", "version": "2.0.0"}
    status = box.do("status")
    assert (status["next_boot"], status["slots"][1]["state"]) == ("b", "armed")
    assert status["slots"][1]["installed"] == pytest.approx(time.time(), abs=60)
    for others in slice(MIB, OFFSETS["b"]), slice(OFFSETS["b"] + SLOT_SIZE, 9 * MIB):
        assert box.disk.read_bytes()[others] == before[others]

    assert box.boot() == B2
    status = box.do("status")
    assert (status["running"], status["on_trial"], status["next_boot"]) == ("b", True, "a")
    assert box.states() == [("confirmed", "1.0.0"), ("trial", "2.0.0")]
    assert box.refuses("install", "-", stdin=box.bundle("3.0.0"))["code"] == "on_trial"

    box.do("confirm")
    assert box.states() == [("previous", "1.0.0"), ("confirmed", "2.0.0")]
    assert run("sfdisk", "--verify", box.disk).stderr == b""


def test_ten_reboots_of_a_confirmed_slot_change_nothing(box):
    for slot, version in B2, ("a", "3.0.0"):
        box.upgrade(version)
        before = box.boot_order(), box.do("status"), (box.records / "records.0").read_bytes()
        assert {box.boot() for _ in range(10)} == {(slot, version)}
        box.do("confirm")
        assert (box.boot_order(), box.do("status"), (box.records / "records.0").read_bytes()) == before


@pytest.mark.parametrize("reaches_settle", [False, True])
def test_a_trial_that_is_not_confirmed_falls_back(box, reaches_settle):
    box.install("2.0.0")
    assert box.boot(settle=reaches_settle) == B2
    assert box.boot() == A1
    fallback = box.do("status")["fallback"]
    assert fallback == {"slot": "b", "version": "2.0.0", "time": pytest.approx(time.time(), abs=60)}
    assert box.refuses("rollback")["code"] == "no_previous"
    assert box.boot() == A1
    assert box.states() == [("confirmed", "1.0.0"), ("failed", "2.0.0")]
    assert box.do("status")["fallback"] == fallback
    assert box.upgrade("2.0.1").do("status")["fallback"] is None


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_rollback_is_a_trial_too(box, confirmed):
    assert box.refuses("rollback")["code"] == "no_previous"
    box.upgrade("2.0.0")
    box.do("rollback")
    box.do("rollback")
    assert box.states() == [("armed", "1.0.0"), ("confirmed", "2.0.0")]
    assert box.boot() == A1
    if confirmed:
        box.do("confirm")
    assert box.boot() == (A1 if confirmed else B2)
    assert [state for state, _ in box.states()] == (["confirmed", "previous"] if confirmed else ["failed", "confirmed"])


def test_a_rollback_withdraws_a_release_that_has_not_booted(box):
    box.install("2.0.0")
    box.do("rollback")
    assert box.boot() == A1
    assert box.states() == [("confirmed", "1.0.0"), ("empty", None)]
    assert box.do("status")["fallback"] is None


def test_a_trial_that_was_given_up_cannot_be_confirmed(box):
    box.install("2.0.0")
    box.boot()
    box.do("rollback")
    assert box.refuses("confirm")["code"] == "given_up"
    assert box.boot() == A1


def test_a_trial_that_the_loader_failed_to_count_is_still_the_only_one(box):
    box.install("2.0.0")
    box.run_as(*B2)
    box.do("settle")
    assert box.boot() == A1


def test_the_previous_slot_picked_from_the_menu_can_be_confirmed(box):
    box.upgrade("2.0.0").run_as(*A1)
    box.do("settle")
    assert box.do("status")["on_trial"]
    box.do("confirm")
    assert box.boot() == A1
    assert box.states() == [("confirmed", "1.0.0"), ("previous", "2.0.0")]


def test_a_refusal_changes_nothing(box, tmp_path):
    box.upgrade("2.0.0")
    good = box.bundle("3.0.0")
    streams = [(code, spoil(good)) for code, spoil in BAD_HEADS.values()] + [
        ("not_a_bundle", slot_image("3.0.0")),
        ("wrong_key", Signer(tmp_path / "stranger").pack("3.0.0", box.platform)),
        ("foreign_platform", box.signer.pack("3.0.0", FREEBSD if box.platform == DEBIAN else DEBIAN)),
        ("too_large", box.bundle("3.0.0", image=slot_image("3.0.0", SLOT_SIZE + 1))),
        ("downgrade", box.bundle("2.0.0-rc.1")),
    ]
    before = box.disk.read_bytes(), box.boot_order(), box.do("status")
    for code, bundle in streams:
        assert box.refuses("install", "-", stdin=bundle)["code"] == code
    for code, spoil in BAD_IMAGES.values():
        (tmp_path / "bundle").write_bytes(spoil(good))
        assert box.refuses("install", tmp_path / "bundle")["code"] == code
    assert (box.disk.read_bytes(), box.boot_order(), box.do("status")) == before

    (tmp_path / "bundle").write_bytes(good)
    box.do("install", tmp_path / "bundle")
    assert box.boot() == ("a", "3.0.0")


def test_a_stream_that_goes_bad_leaves_an_empty_slot(box):
    box.upgrade("2.0.0")
    running = box.slot("b")
    for code, spoil in BAD_IMAGES.values():
        assert box.refuses("install", "-", stdin=spoil(box.bundle("3.0.0")))["code"] == code
        assert box.states() == [("empty", None), ("confirmed", "2.0.0")]
        assert box.slot("a")[:MIB] == bytes(MIB), "it has no superblock"
    assert box.refuses("rollback")["code"] == "no_previous"
    assert box.slot("b") == running
    assert box.boot() == B2


def test_what_may_be_installed(box):
    assert box.install("0.9.0", "--allow-downgrade")["slot"] == "b"
    assert box.install("1.0.0")["slot"] == "b"
    exact = slot_image("1.10.0", SLOT_SIZE)
    box.install("1.10.0", image=exact)
    assert box.slot("b") == exact


def test_progress(box):
    done = firmware(*box.flags, "install", "--progress", "-", stdin=box.bundle("2.0.0"))
    *steps, last = map(json.loads, done.stdout.splitlines())
    size = len(slot_image("2.0.0"))
    counted = [(phase, part, size) for phase in ("writing", "checking") for part in (MIB, 2 * MIB, size)]
    assert [(step["phase"], step["done"], step["total"]) for step in steps] == [
        *counted,
        ("arming", 0, 1),
        ("arming", 1, 1),
    ]
    assert last == {"installed": {"slot": "b", "version": "2.0.0"}}


def test_one_change_at_a_time(box):
    bundle = box.bundle("2.0.0")
    command = [FIRMWARE, *box.flags, "install", "--progress", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as upload:
        upload.stdin.write(bundle[: 2 * MIB])
        upload.stdin.flush()
        assert b"writing" in upload.stdout.readline()
        for words in ["install", "-"], ["confirm"], ["rollback"], ["settle"]:
            assert box.refuses(*words)["code"] == "busy"
        assert box.states() == [("confirmed", "1.0.0"), ("empty", None)]
        upload.stdout.close()
        upload.stdin.write(bundle[2 * MIB :])
    assert upload.returncode == 0
    assert box.boot() == B2


def test_keys_rotate_when_the_release_is_confirmed(box, tmp_path):
    old, new = box.signer, Signer(tmp_path / "new")
    box.install("2.0.0", next_trust=new.trust)
    assert [box.boot(), box.boot()] == [B2, A1]
    assert box.do("status")["trusted_keys"] == [old.fingerprint]

    box.upgrade("2.0.0", next_trust=new.trust)
    assert box.refuses("install", "-", stdin=box.bundle("3.0.0"))["code"] == "wrong_key"
    box.signer = new
    box.upgrade("1.5.0", "--allow-downgrade", next_trust=old.trust)
    assert box.do("status")["trusted_keys"] == [new.fingerprint], "a downgrade brought back a retired key"


@pytest.mark.parametrize("name", ["records.0", "records.1"])
def test_one_damaged_record_file_loses_nothing(box, name):
    before = box.upgrade("2.0.0").do("status")
    content = (box.records / name).read_bytes()
    (box.records / name).write_bytes(flip(content, content.index(b"1.0.0")))
    assert box.do("status") == before


@pytest.fixture
def fill_cfg(box):
    def fill():
        assert b"No space" in run("cp", "/dev/zero", box.root / "cfg/filler", check=False).stderr

    run("mount", "-t", "tmpfs", "-o", "size=128k", "cfg", box.root / "cfg")
    yield fill
    run("umount", box.root / "cfg")


def test_a_cfg_that_fills_after_the_first_boot_stops_nothing(box, fill_cfg, tmp_path):
    box.boot()
    fill_cfg()
    new = Signer(tmp_path / "new")
    box.upgrade("2.0.0", next_trust=new.trust).do("rollback")
    assert [box.boot(), box.boot()] == [A1, B2]
    status = box.do("status")
    assert (status["fallback"]["version"], status["trusted_keys"]) == ("1.0.0", [new.fingerprint])


def test_a_cfg_with_no_room_for_records_refuses_an_install_at_once(box, fill_cfg):
    fill_cfg()
    assert box.boot() == A1
    before = box.disk.read_bytes(), box.boot_order()
    assert "No space left" in box.refuses("install", "-", stdin=box.bundle("2.0.0"))["detail"]
    assert (box.disk.read_bytes(), box.boot_order()) == before
