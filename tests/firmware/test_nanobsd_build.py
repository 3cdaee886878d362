"""The nanobsd build's own steps, on a stand-in for a FreeBSD host. No FreeBSD is built here."""

import json
import re
import subprocess

import pytest

from lab.freebsd_host import CHECKOUT, OVERLAY
from lab.nanobsd import BuildHost

NAME = "margay-1.2.3-freebsd-amd64"
MIB = 1 << 20
UFS2_MAGIC_AT, UFS2_MAGIC = 1372, (0x19540119).to_bytes(4, "little")


def output(*command):
    return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    host = BuildHost(tmp_path_factory.mktemp("nanobsd"))
    result = host.build("--version", "1.2.3")
    assert result.returncode == 0, result.stderr
    return host


@pytest.fixture(scope="module")
def partitions(built):
    table = json.loads(output(built.bin / "sfdisk", "--json", built.out / f"{NAME}.img"))["partitiontable"]
    return {entry["name"]: entry | {"index": index} for index, entry in enumerate(table["partitions"], 1)}


@pytest.fixture
def host(tmp_path):
    return BuildHost(tmp_path)


def test_the_image_and_the_bundle_verify_with_the_key_that_the_box_trusts(built):
    assert {path.name for path in built.out.iterdir()} == {
        f"{NAME}.img",
        f"{NAME}.img.sig",
        f"{NAME}.mfw",
        "signing.pub",
    }
    trust = built.tree / "conf/base/etc/margay/firmware-trust.pub"
    assert trust.read_text() == (built.out / "signing.pub").read_text()
    for kind in ("img", "mfw"):
        said = output(built.firmware, "verify", "--trust", trust, built.out / f"{NAME}.{kind}").decode()
        assert "1.2.3" in said and "freebsd-amd64" in said


def test_the_disk_has_the_partitions_and_fits_a_4_gb_card(built, partitions):
    assert list(partitions) == [f"margay-{name}" for name in ("esp", "boot", "a", "b", "cfg", "data")]
    assert (built.out / f"{NAME}.img").stat().st_size <= 3.6e9
    assert all(entry["start"] * 512 % MIB == 0 for entry in partitions.values())
    assert partitions["margay-a"]["size"] == partitions["margay-b"]["size"]
    assert partitions["margay-boot"]["size"] * 512 <= 545 * 1024  # all that pmbr loads
    assert {name: entry["attrs"] for name, entry in partitions.items() if "attrs" in entry} == {"margay-a": "GUID:59"}
    assert built.calls("newfs") == ["newfs -n -t -U /dev/md7p5", "newfs -n -t -U -j /dev/md7p6"]
    assert built.calls()[-1] == "mdconfig -d -u md7"


def test_the_loader_knows_the_slots_by_the_right_indexes(partitions):
    known = re.findall(r'\["(\d+)"\] = "(\w)"', (OVERLAY / "boot/lua/local.lua").read_text())
    assert known == [(str(partitions[f"margay-{slot}"]["index"]), slot) for slot in "ab"]


def test_both_kinds_of_machine_start_gptboot(built, partitions):
    esp = f"{built.out}/{NAME}.img@@{partitions['margay-esp']['start'] * 512}"
    assert output("mcopy", "-i", esp, "::EFI/BOOT/BOOTX64.EFI", "-") == b"gptboot.efi"
    assert f"gpart bootcode -b {built.tree}/boot/pmbr -p {built.tree}/boot/gptboot -i 2 md7" in built.calls()


def test_slot_a_holds_the_image_of_the_bundle(built, partitions):
    slot = (built.tree.parents[1] / "slot.ufs").read_bytes()
    assert len(slot) % MIB == 0
    assert UFS2_MAGIC in (slot[start + UFS2_MAGIC_AT :][:4] for start in (8192, 65536))
    assert (built.out / f"{NAME}.mfw").read_bytes().endswith(slot)
    with open(built.out / f"{NAME}.img", "rb") as disk:
        disk.seek(partitions["margay-a"]["start"] * 512)
        assert disk.read(len(slot)) == slot


def test_the_ram_disk_gets_our_etc_and_nothing_from_cfg(built):
    etc = built.tree / "conf/base/etc"
    assert (etc / "rc").read_text() == (OVERLAY / "etc/rc").read_text()
    assert (etc / "rc.freebsd").read_text() == "stock\n"
    assert str((etc / "resolv.conf").readlink()) == "/var/run/margay/resolv.conf"
    assert not (built.tree / "conf/default/etc/remount").exists()
    mounts = [line.split()[1] for line in (etc / "fstab").read_text().splitlines() if not line.startswith("#")]
    assert mounts == ["/cfg", "/data", "/var/log"]
    release = json.loads((etc / "margay/release.json").read_text())
    assert release.pop("built") > 1.7e9 and release == {"format": 1, "version": "1.2.3", "platform": "freebsd-amd64"}
    assert "margay-fetcher:*:60802:60802:" in (etc / "master.passwd").read_text()


def test_the_programs_are_there_for_every_user(built):
    local = built.tree / "usr/local"
    programs = {"margayd", "margay-ca", "margay-firmware", "margay-stack", "margayctl", "margay-system"}
    assert {path.name: path.stat().st_mode & 0o777 for path in (local / "bin").iterdir()} == dict.fromkeys(
        programs, 0o755
    )
    libraries = local / "lib/python3.13/site-packages"
    assert (libraries / "margay_mgmt/app.py").stat().st_mode & 0o777 == 0o644
    assert b"margay-system" in output(
        "env", f"PYTHONPATH={libraries}", "python3", "-B", local / "bin/margay-system", "-h"
    )
    assert (local / "share/margay/webui/index.html").read_text() == "console\n"


def test_the_libraries_are_those_that_the_tests_use(built):
    asked = (built.tree.parents[1] / "requirements.txt").read_text().replace("psycopg-c=", "psycopg-binary=")
    assert "psycopg-c==" in (built.tree.parents[1] / "requirements.txt").read_text()
    assert asked.split() == re.findall(r"^\S+==\S+", (CHECKOUT / "build/requirements-run.txt").read_text(), re.M)


def test_the_bill_of_materials_is_made_from_the_images_packages(built):
    assert (built.tree / "usr/local/share/margay/sbom.cdx.json").read_text() == "nginx 1.28.0\n"


def test_what_packages_bring_needlessly_is_left_out(built):
    for path in ("llvm19", "lib/postgresql/llvmjit.so", "lib/libpq.a", "lib/python3.13/test", "etc/rc.d"):
        assert not (built.tree / "usr/local" / path).exists()
    assert (built.tree / "usr/local/lib/postgresql/plpgsql.so").exists()
    assert not (built.tree / "conf/base/var/db/pkg").exists()


def test_the_world_is_built_again_only_when_its_configuration_changes(host):
    for change in ("", "", "device lagg\n"):
        with open(host.checkout / "build/nanobsd/MARGAY", "a") as kernel:
            kernel.write(change)
        assert host.build("--bundle-only").returncode == 0
    assert [call.endswith(" -b") for call in host.calls("note")] == [False, True, False]
    assert [len(host.calls(name)) for name in ("git", "pip", "mdconfig")] == [1, 1, 0]


def test_a_failed_hook_does_not_cost_the_world(host):
    host.double("chroot", "exit 1")
    assert [host.build().returncode for _ in range(2)] == [1, 1]
    assert [call.endswith(" -b") for call in host.calls("note")] == [False, True]


def test_the_image_tests_get_their_tools_and_the_programs(host):
    host.double("pkg", '[ "$1" != info ] || [ "$3" != qemu-nox11 ]')
    host.double("python3.13", 'mkdir -p "$3/bin"; ln -s /bin/true "$3/bin/pip"')
    host.double("cargo")
    host.double("bash", 'echo "$PROGRAMS"')
    result = host.run(host.checkout / "build/nanobsd/test.sh", "-x")
    assert result.stdout == f"{host.tree.parents[1]}/target/release\n", result.stderr
    assert "pkg install qemu-nox11" in host.calls()
    assert host.calls("bash") == ["bash tests/image/run.sh -x"]


def test_an_overlay_reaches_the_root_and_the_ram_disk(host):
    host.write("extra/boot/kernel/kernel", "junk")
    host.write("extra/etc/margay/appliance.json", "{}")
    assert host.build("--bundle-only", "--overlay", "extra").returncode == 0
    assert (host.tree / "boot/kernel/kernel").read_text() == "junk"
    assert (host.tree / "conf/base/etc/margay/appliance.json").read_text() == "{}"


def assert_refused(host, reason, *flags):
    result = host.build(*flags)
    assert result.returncode != 0 and reason in result.stderr, result.stderr
    assert not list(host.out.glob("*"))


@pytest.mark.parametrize(
    "path, text, reason",
    [
        ("etc/ssl/web.pem", "-----BEGIN EC " + "PRIVATE KEY-----\n", "./etc/ssl/web.pem"),
        ("etc/hostid", "1", "./etc/hostid"),
        ("boot/entropy", "1", "./boot/entropy"),
        ("etc/master.passwd", "root::0\ntoor:$6$salt$hash:0\n", "for toor"),
        ("usr/sbin/sshd", "1", "an SSH server"),
        ("boot/gptboot.efi", "", "lacks /boot/gptboot.efi"),
        ("boot/lua/loader.lua", "menu.run()", "does not run /boot/lua/local.lua"),
    ],
)
def test_a_world_with_a_secret_or_a_gap_is_refused(host, path, text, reason):
    host.write(f"world/{path}", text)
    assert_refused(host, reason)


def test_the_signing_key_cannot_get_into_the_image(host):
    output(host.firmware, "keygen", "--out", host.folder / "extra")
    assert_refused(host, "./signing.key", "--key", "extra/signing.key", "--overlay", "extra")


@pytest.mark.parametrize(
    "name, script, reason",
    [
        ("uname", "echo Linux", "use make image-debian"),
        ("freebsd-version", "echo 14.3-RELEASE", "not 14.3-RELEASE"),
        ("id", "echo 1001", "needs root"),
        ("pw", "", "an empty one, for root"),
        ("chroot", "exit 1", "nanobsd failed"),
        ("makefs", 'for a; do file=$last last=$a; done; truncate -s 1281M "$file"', "takes 1281 MiB"),
    ],
)
def test_a_step_that_fails_ends_the_build(host, name, script, reason):
    host.double(name, script)
    assert_refused(host, reason)


def test_the_memory_disk_is_let_go_after_a_failure(host):
    host.double("newfs", "echo no space >&2; exit 1")
    assert_refused(host, "no space")
    assert host.calls()[-1] == "mdconfig -d -u md7"


@pytest.mark.parametrize(
    "flags, reason",
    [
        (["--version", '1.2.3"'], "is not like 1.2.3"),
        (["--version", "1.2.3\nx"], "is not like 1.2.3"),
        (["--key", "lost.key"], "lost.key does not exist"),
        (["--key"], "--key needs a value"),
        (["--fast"], "no such flag"),
    ],
)
def test_bad_flags_are_refused_before_any_work(host, flags, reason):
    assert_refused(host, reason, *flags)
    assert host.calls() == []


@pytest.mark.parametrize("make", [["bmake", "-f", "BSDmakefile"], ["make", "--no-print-directory"]], ids=["bsd", "gnu"])
def test_either_make_passes_the_version_and_the_key_on(make, tmp_path):
    (script := tmp_path / "build/nanobsd/build.sh").parent.mkdir(parents=True)
    script.write_text('#!/bin/sh\nprintf "[%s]" "$@"\n')
    script.chmod(0o755)
    for name in ("Makefile", "BSDmakefile"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    command = ["env", "-i", "PATH=/usr/bin:/bin", *make, "-s", "-C", tmp_path, "image-freebsd"]
    assert output(*command) == b"[]"
    assert output(*command, "VERSION=1.2.3", "SIGNING_KEY=my keys/a.key") == b"[--version][1.2.3][--key][my keys/a.key]"
