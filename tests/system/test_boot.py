"""What happens once at each boot: the clock's floor, the data partition's growth, and the factory reset."""

import json
import os
import shutil
import time

import pytest

from lab.process import run
from lab.scratch_box import MIB
from margay_system import clock, freebsd, reset
from margay_system.errors import Refusal

LATER = int(time.time()) + 86400


@pytest.mark.parametrize(
    ("built", "recorded", "floor"),
    [
        (1000, json.dumps({"format": 1, "time": LATER}), LATER),
        (LATER + 5, json.dumps({"format": 1, "time": LATER}), LATER + 5),
        (LATER, '{"format": 1, "ti', LATER),
        (1000, '{"format": 1, "time": 2000}', None),
        (1000, '{"format": 1, "time": 99999999999}', None),
    ],
    ids=["recorded", "built", "damaged", "both past", "absurd"],  # the values differ between pytest's workers
)
def test_the_clock_starts_no_earlier_than_it_was_known_to_be(box, built, recorded, floor):
    box.paths.release.write_text(json.dumps({"built": built}))
    box.paths.clock.write_text(recorded)
    box.boot()
    assert box.calls("date") == ([f"date -u -s @{floor}"] if floor else [])


def test_only_a_time_server_takes_the_record_back(box):
    box.paths.clock.write_text(json.dumps({"format": 1, "time": LATER}))
    clock.record(box.paths)
    assert json.loads(box.paths.clock.read_text())["time"] == LATER
    clock.record(box.paths, synchronised=True)
    assert json.loads(box.paths.clock.read_text())["time"] <= time.time()


def partitions(box):
    return json.loads(run("sfdisk", "--json", box.disk).stdout)["partitiontable"]["partitions"]


def tell_kernel(box, name="margay-data"):
    """Writes what sysfs would say of the disk as it is now."""
    data, device = partitions(box)[-1], box.paths.data.stat().st_dev
    box.write("sys/block/disk/size", str(box.disk.stat().st_size // 512))
    facts = {"start": data["start"], "size": data["size"], "partition": 5, "uevent": f"PARTNAME={name}"}
    for fact, value in facts.items():
        box.write(f"sys/block/disk/disk5/{fact}", f"{value}\n")
    link = box.root / f"sys/dev/block/{os.major(device)}:{os.minor(device)}"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(box.root / "sys/block/disk/disk5")


@pytest.mark.parametrize("cut", [None, "before the partition", "within the table", "before the file system"])
def test_the_data_partition_grows_to_the_disk_even_after_a_power_cut(box, cut):
    before = partitions(box)
    with box.disk.open("r+b") as disk:
        disk.truncate(100 * MIB)
        os.pwrite(disk.fileno(), b"data", before[-1]["start"] * 512)
    tell_kernel(box)
    sfdisk = shutil.which("sfdisk")
    if cut == "before the file system":
        box.stand_in("resize2fs", "exit 1")
    elif cut:
        box.stand_in("sfdisk", f'case "$*" in *-N*) exit 1;; esac; exec {sfdisk} "$@"')
    if cut:
        assert "cannot grow the data partition" in box.boot()
        if cut == "within the table":
            with box.disk.open("r+b") as disk:
                os.pwrite(disk.fileno(), bytes(1024), 1024)
        box.stand_in("sfdisk", f'exec {sfdisk} "$@"')
        box.stand_in("resize2fs")
        tell_kernel(box)

    assert "cannot grow" not in box.boot()
    after = partitions(box)
    assert after == [*before[:-1], before[-1] | {"size": after[-1]["size"]}]
    assert (after[-1]["start"] + after[-1]["size"]) * 512 >= 99 * MIB
    verdict = run("sfdisk", "--verify", box.disk)
    assert (b"No errors detected" in verdict.stdout, verdict.stderr) == (True, b"")
    assert box.disk.read_bytes()[before[-1]["start"] * 512 :][:4] == b"data"
    assert box.calls("resize2fs")[-1] == f"resize2fs {box.root}/dev/disk5"

    tell_kernel(box)
    box.boot()
    assert box.calls("partx") == [f"partx --update --nr 5 {box.disk}"]


def test_a_partition_that_is_not_ours_is_left_and_the_boot_goes_on(box):
    before = partitions(box)
    os.truncate(box.disk, 100 * MIB)
    tell_kernel(box, name="home")
    assert "margay-data is not mounted" in box.boot()
    assert (partitions(box), box.calls("resize2fs"), box.paths.state.is_dir()) == (before, [], True)


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_factory_reset_overwrites_keys_and_leaves_only_the_firmware_and_the_clock(box, monkeypatch, is_cut):
    keys = [box.write(f"data/{name}", "secret") for name in ("state/signer/ca.key", "state/mgmt/a", "lost+found/#12")]
    # A second name shows what became of the blocks.
    witnesses = [box.root / f"witness{number}" for number, _ in enumerate(keys)]
    for witness, key in zip(witnesses, keys, strict=True):
        witness.hardlink_to(key)
    outside = box.write("outside/file", "untouched")
    (box.paths.state / "file").symlink_to(outside)
    (box.paths.data / "folder").symlink_to(outside.parent)
    for name in ("system.json", "notices.json", "firmware/kept"):
        box.write(f"cfg/{name}", "{}")
    box.boot()
    assert keys[0].read_text() == "secret"

    reset.order(box.paths)
    if is_cut:
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(shutil, "rmtree", lambda _: exit())
            reset.carry_out(box.paths)
    box.boot()
    assert [witness.read_bytes() for witness in witnesses] == [bytes(6)] * 3
    assert sorted(path.name for path in box.paths.data.rglob("*")) == ["lost+found", "state"]
    assert sorted(path.name for path in box.paths.cfg.iterdir()) == ["clock", "firmware"]
    assert (outside.read_text(), len(box.calls("fstrim"))) == ("untouched", 1)


@pytest.mark.parametrize("is_new", [True, False])
def test_freebsd_grows_only_what_is_short(box, monkeypatch, is_new):
    """Against the output of gpart and glabel as their manuals give it."""
    monkeypatch.setenv("PATH", box.env["PATH"])
    table = "=> 40 7000000 ada0 GPT (20G)%s\n 4096 2048 6 freebsd-ufs (1.0M)\n 6144 %d - free - (1G)\n"
    box.stand_in("glabel", "echo '   gpt/margay-a  N/A  ada0p3'; echo 'gpt/margay-data  N/A  ada0p6'")
    box.stand_in("gpart", f"echo '{table % ((' [CORRUPT]', 9_000_000) if is_new else ('', 2008))}'")
    box.stand_in("growfs", "" if is_new else "echo 'requested size 1GB is not larger than the current' >&2; exit 1")
    freebsd.grow_data(box.paths)
    changes = [call for call in box.calls("gpart") if "show" not in call]
    assert changes == (["gpart recover ada0", "gpart resize -i 6 -a 1m ada0"] if is_new else [])
    box.stand_in("growfs", "echo 'filesystem not clean' >&2; exit 1")
    with pytest.raises(Refusal, match="not clean"):
        freebsd.grow_data(box.paths)
