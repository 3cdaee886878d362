"""What differs by system: finding the disk, damaged tables, the EFI partition, and gpart."""

import os
import re

import pytest

from lab.process import run
from lab.slots import (
    BOOTME,
    BOOTONCE,
    DEBIAN,
    FREEBSD,
    MIB,
    SLOT_SIZE,
    Signer,
    SlotBox,
    flip,
    slot_image,
)

ARMED = {"a": {BOOTME}, "b": {BOOTME, BOOTONCE}}
# Stands in for FreeBSD's: it notes its arguments, and refuses a corrupt table until that is recovered.
GPART = """#!/bin/sh
cd "$(dirname "$0")"
if [ "$1" = recover ]; then rm corrupt; elif [ -e corrupt ]; then echo "table is corrupt" >&2; exit 1; fi
echo "$*" >>log
"""


@pytest.fixture
def flash(tmp_path):
    return lambda platform: SlotBox(tmp_path / "box", platform, Signer(tmp_path / "keys")).flash()


@pytest.mark.parametrize("at", [512 + 40, 1024 + 200, -512 + 40, -1024])
def test_one_damaged_copy_of_the_table_is_mended(flash, at):
    box = flash(FREEBSD)
    box.disk.write_bytes(flip(box.disk.read_bytes(), at))
    assert b"corrupt" in run("sfdisk", "--verify", box.disk).stderr
    box.install("2.0.0")
    assert run("sfdisk", "--verify", box.disk).stderr == b""
    assert box.attributes() == ARMED


def test_a_disk_with_large_sectors(flash):
    box = flash(FREEBSD)
    box.write("dev/ada0", bytes(10 * MIB))
    box.write("layout", b"label: gpt\nstart=2MiB, size=3MiB, name=margay-a\nstart=5MiB, size=3MiB, name=margay-b\n")
    fdisk = ["fdisk", "--sector-size", "4096", box.disk]
    run(*fdisk, stdin=f"I\n{box.root / 'layout'}\nw\n".encode())
    box.install("2.0.0")
    assert box.slot("b").startswith(slot_image("2.0.0"))
    listed = run(*fdisk, "--list", "--output", "Name,Attrs")
    assert re.findall(rb"margay-. +GUID:(\S+)", listed.stdout) == [b"59", b"58,59"]
    assert listed.stderr == b""


def test_a_disk_without_two_distinct_slots_is_not_written(flash):
    box = flash(DEBIAN)
    box.sfdisk("--part-label", box.disk, 4, "margay-b")
    before = box.disk.read_bytes()
    assert "missing, or there twice" in box.refuses("install", "-", stdin=box.bundle("2.0.0"))["detail"]
    assert box.disk.read_bytes() == before
    box.disk.write_bytes(bytes(MIB))
    assert "no intact GUID partition table" in box.refuses("install", "-", stdin=box.bundle("2.0.0"))["detail"]


def test_a_signed_image_that_cannot_boot_is_not_armed(flash):
    box = flash(DEBIAN)
    before = box.boot_order()
    for code, image in [
        ("not_a_bundle", b"short"),
        ("not_a_bundle", slot_image("2.0.0", kernel={"offset": 2**64 - 1, "length": 2})),
        ("not_a_bundle", slot_image("2.0.0", options="quiet\nlinux /other")),
        ("newer_format", slot_image("2.0.0", format=2)),
    ]:
        assert box.refuses("install", "-", stdin=box.bundle("2.0.0", image=image))["code"] == code
        assert box.boot_order() == before
        assert box.states()[1] == ("empty", None)


def test_a_full_efi_partition_is_left_as_it_was(flash, request):
    box = flash(DEBIAN)
    before = box.boot_order()
    (box.esp / "margay/b").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=512k", "esp", box.esp / "margay/b")
    request.addfinalizer(lambda: run("umount", box.esp / "margay/b"))
    assert "No space left" in box.refuses("install", "-", stdin=box.bundle("2.0.0"))["detail"]
    assert box.boot_order() == before


def test_linux_writes_to_the_disk_that_holds_the_efi_partition(flash):
    box = flash(DEBIAN)
    box.flags = ["--root", box.root]
    assert "is not on a partition" in box.refuses("install", "-", stdin=box.bundle("2.0.0"))["detail"]
    for number in 1, 2, 3:
        box.write(f"sys/devices/ada0/ada0p{number}/partition", b"%d\n" % number)
        box.write(f"dev/ada0p{number}", bytes(SLOT_SIZE))
    device = box.esp.stat().st_dev
    (box.root / "sys/dev/block").mkdir(parents=True)
    (box.root / f"sys/dev/block/{os.major(device)}:{os.minor(device)}").symlink_to("../../devices/ada0/ada0p1")
    box.install("2.0.0")
    assert (box.root / "dev/ada0p3").read_bytes().startswith(slot_image("2.0.0"))


@pytest.mark.parametrize("root_device", ["gpt/margay-{slot}", "ada0p{number}"])
def test_a_live_freebsd_table_changes_only_through_gpart(flash, root_device):
    box = flash(FREEBSD)
    box.flags = ["--root", box.root]

    def program(name, text):
        box.write(f"sbin/{name}", text.encode())
        (box.root / "sbin" / name).chmod(0o755)

    def mount_root(**names):
        program("mount", f"#!/bin/sh\necho 'devfs /dev devfs rw 0 0\n/dev/{root_device.format(**names)}\t/ ufs ro 1 1'")

    program("gpart", GPART)
    program("glabel", "#!/bin/sh\necho 'gpt/margay-a  N/A  ada0p2\ngpt/margay-b  N/A  ada0p3'")
    mount_root(slot="a", number=2)
    box.write("dev/ada0p3", bytes(SLOT_SIZE))
    box.write("sbin/corrupt", b"")
    log, before = box.root / "sbin/log", box.disk.read_bytes()
    box.install("2.0.0")
    assert box.disk.read_bytes() == before
    assert (box.root / "dev/ada0p3").read_bytes().startswith(slot_image("2.0.0"))
    assert log.read_text().splitlines() == ["recover ada0", "set -a bootonce -i 3 ada0"]

    log.unlink()
    box.set_attributes("b", {BOOTONCE})
    mount_root(slot="b", number=3)
    assert box.do("status")["on_trial"]
    box.do("confirm")
    steps = ["set -a bootme -i 3 ada0", "unset -a bootme -i 2 ada0", "unset -a bootonce -i 3 ada0"]
    assert log.read_text().splitlines()[:3] == steps
