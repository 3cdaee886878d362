"""What the nanobsd image runs at boot, with doubles for the loader, rc.subr and FreeBSD's programs."""

import graphlib
import re
import shlex
import subprocess

import pytest

from lab.freebsd_host import CHECKOUT, OVERLAY, Host

LOADER = """
local env = { currdev = arg[2], ["vfs.root.mountfrom.options"] = "ro" }
loader = {
    getenv = function(name) return env[name] end,
    setenv = function(name, value) env[name] = value end,
    unsetenv = function(name) env[name] = nil end,
    perform = function(command) print("performs " .. command) end,
}
package.loaded.core = { boot = function()
    if arg[3] == "raises" then error("no kernel", 0) end
    if arg[3] == "starts" then
        print(env["margay.slot"], env["vfs.root.mountfrom"], env["vfs.root.mountfrom.options"])
        os.exit(0)
    end
end }
dofile(arg[1])
"""
RC_SUBR = """
load_rc_config() { . %s; }
warn() { echo "WARNING: $*"; }
run_rc_command() {
    eval "[ \\"\\$$rcvar\\" = YES ]" || exit 99
    eval "${start_cmd:-$command $command_args}"
}
"""
TABLE = """=>      40  7812420  ada0  GPT  (3.7G)
        40     2008        - free -  (1.0M)
      2048   131072     1  margay-esp  (64M)
    135168  2621440     3  margay-a  %s  (1.3G)
   2756608  2621440     4  margay-b  %s  (1.3G)
"""
# The order of the stock scripts that ours name.
STOCK = ["fsck", "root", "mountcritlocal", "FILESYSTEMS", "ldconfig", "NETWORKING", "syslogd", "DAEMON"]
SERVICES = sorted(path.name for path in (OVERLAY / "etc/rc.d").iterdir())


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    for name in ("daemon", "logger", "reboot", "sleep", "watchdog"):
        host.double(name)
    return host


def start(host, service):
    host.write("etc/rc.subr", RC_SUBR % (OVERLAY / "etc/rc.conf"))
    host.install("usr/local/libexec/margay/service.subr")
    result = host.run(host.install(f"etc/rc.d/{service}"), "start")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def load(device, kernel):
    command = ["lua5.4", "-", OVERLAY / "boot/lua/local.lua", device, kernel]
    return subprocess.run(command, input=LOADER, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize("device, slot", [("disk0p3:", "a"), ("disk0p4:", "b"), ("disk12p4:", "b")])
def test_the_root_is_the_partition_that_the_loader_came_from(device, slot):
    assert load(device, "starts") == [f"{slot}\tufs:/dev/gpt/margay-{slot} .onfail\tnil"]


@pytest.mark.parametrize(
    "device, kernel, reason",
    [
        ("disk0p4:", "returns", "the kernel of slot b did not start"),
        ("disk0p4:", "raises", "no kernel"),
        ("disk0p6:", "starts", "disk0p6: is not a slot"),
        ("disk0p34:", "starts", "disk0p34: is not a slot"),
        ("cd0:", "starts", "cd0: is not a slot"),
    ],
)
def test_a_loader_that_cannot_boot_reboots(device, kernel, reason):
    assert load(device, kernel) == [f"Margay: {reason}; rebooting", "performs reboot"]


@pytest.mark.parametrize(
    "ending, reboots", [("exit 0", False), ("exit 1", True), ("kill -TERM $$", True), ("kill -INT $PPID", False)]
)
def test_a_failed_start_reboots_and_reads_no_input(host, ending, reboots):
    host.write("etc/rc.freebsd", f'echo "rc $1"; cat; {ending}')
    result = host.run(host.install("etc/rc"), "autoboot", input="typed")
    assert result.stdout.startswith("rc autoboot\n") and "typed" not in result.stdout
    assert [call.split()[0] for call in host.calls()] == ["watchdog", "daemon"] + ["sleep", "reboot"] * reboots
    assert host.calls("daemon")[0].endswith("/usr/local/libexec/margay/trial-deadline")


@pytest.mark.parametrize(
    "slot, at_boot, later, expected",
    [
        ("b", ("[bootme]", "[bootonce]"), ("[bootme]", "[bootonce]"), ["sleep 420", "reboot"]),
        ("a", ("[bootonce]", "[bootme]"), ("[bootonce]", "[bootme]"), ["sleep 420", "reboot"]),
        ("b", ("[bootme]", "[bootonce]"), ("", "[bootme]"), ["sleep 420"]),
        ("b", ("[bootme]", "[bootonce]"), ("[bootonce,bootme]", "[bootme]"), ["sleep 420"]),
        ("a", ("[bootme]", "[bootfailed]"), ("[bootme]", "[bootfailed]"), []),
        ("a", ("[bootme]", "[bootonce]"), ("[bootme]", "[bootonce]"), []),
    ],
    ids=["b-unjudged", "a-unjudged", "confirmed", "confirmed-then-armed", "fell-back", "other-slot"],
)
def test_the_deadline_reboots_only_a_trial_that_is_still_open(host, slot, at_boot, later, expected):
    table, next_table = host.write("table", TABLE % at_boot), host.write("next", TABLE % later)
    host.write("conf/base/etc/margay/appliance.json", '\ufeff{\r\n  "trial_seconds" :\r\n 120\r\n}\r\n')
    host.double("gpart", f"cat {table}")
    host.double("kenv", f"echo {slot}")
    host.double("sleep", f"cp {next_table} {table}")
    host.run(host.install("usr/local/libexec/margay/trial-deadline"))
    assert host.calls("sleep", "reboot") == expected


@pytest.mark.parametrize("settings", [None, "{}", '{"trial_seconds": "soon"}'])
def test_the_deadline_has_a_default(host, settings):
    if settings:
        host.write("conf/base/etc/margay/appliance.json", settings)
    host.double("gpart", f"cat {host.write('table', TABLE % ('[bootme]', '[bootonce]'))}")
    host.double("kenv", "echo b")
    host.run(host.install("usr/local/libexec/margay/trial-deadline"))
    assert host.calls("sleep", "reboot") == ["sleep 900", "reboot"]


def mount_disks(host, *, disk="ada0", table="OK", fsck="", mount=""):
    host.double("glabel", f"echo '   gpt/margay-a  N/A  {disk}p3'; echo 'gpt/margay-data  N/A  {disk}p6'")
    host.double("gpart", f'[ "$1" != status ] || echo "{disk}p1  {table}  {disk}"')
    host.double("fsck", fsck)
    host.double("mount", mount)
    return start(host, "margay_disks")


def test_clean_disks_get_only_the_quick_check(host):
    assert mount_disks(host) == ""
    assert host.calls("gpart", "fsck", "mount") == [
        "gpart status -s ada0",
        *("fsck -t ufs -p /dev/gpt/margay-cfg", "mount /cfg", "fsck -t ufs -p /dev/gpt/margay-data", "mount /data"),
    ]
    for part in ("cfg", "data"):
        assert re.search(
            rf"^/dev/gpt/margay-{part} +/{part} +ufs +rw,noauto,", (OVERLAY / "etc/fstab").read_text(), re.M
        )


@pytest.mark.parametrize("disk", ["vtbd0", "nda10", "mmcsd0"])
def test_the_table_is_mended_on_a_larger_disk(host, disk):
    mount_disks(host, disk=disk, table="CORRUPT")
    assert host.calls("gpart")[-1] == f"gpart recover {disk}"


def test_damage_gets_the_full_check(host):
    assert mount_disks(host, fsck='[ "$3" != -p ]') == ""
    assert host.calls("fsck", "mount")[-2:] == ["fsck -t ufs -f -y /dev/gpt/margay-data", "mount /data"]


def test_a_lost_partition_does_not_end_the_boot(host):
    assert mount_disks(host, mount='[ "$1" != /cfg ]') == "WARNING: /cfg is damaged, and is not mounted\n"
    assert host.calls("mount")[-1] == "mount /data"


@pytest.mark.parametrize(
    "service, unit",
    [("margay_agent", "system"), ("margay_dataplane", "dataplane"), ("margay_management", "management")],
)
def test_each_service_is_supervised_and_runs_as_on_debian(host, service, unit):
    host.write("::443", "")  # what [::]:443 matches as a pattern
    start(host, service)
    text = (CHECKOUT / f"src/base-overlay/debian/usr/lib/systemd/system/margay-{unit}.service").read_text()
    command = shlex.split(re.search(r"^ExecStart=/usr/local/bin/(.*)", text.replace("\\\n", ""), re.M)[1])
    supervisor = ["daemon", "-c", "-f", "-r", "-P", f"/var/run/{service}.pid", "-S", "-T", service]
    assert [call.split() for call in host.calls()] == [supervisor + command]


def test_the_watchdog_is_fed_and_stays_armed_for_shutdown(host):
    host.double("watchdogd")
    start(host, "margay_watchdog")
    assert host.calls() == ["watchdogd -s 5 -t 64 -x 256"]


def test_the_boot_step_and_the_menu_run_the_agent(host):
    host.double("margay-system")
    host.double("stty")
    start(host, "margay_boot")
    host.run(host.install("usr/local/libexec/margay/console"), "-fp", "root")
    assert host.calls("margay-system") == ["margay-system boot", "margay-system menu"]


def test_the_scripts_force_the_order_of_the_boot():
    needs = {name: set(STOCK[:place]) for place, name in enumerate(STOCK)} | {name: set() for name in SERVICES}
    for name in SERVICES:
        header = dict(re.findall(r"^# ([A-Z]+): (.*)", (OVERLAY / "etc/rc.d" / name).read_text(), re.M))
        assert header["PROVIDE"] == name
        needs[name] |= set(header.get("REQUIRE", "").split())
        for later in header.get("BEFORE", "").split():
            needs[later].add(name)
    for name in list(graphlib.TopologicalSorter(needs).static_order()):
        needs[name] = needs[name].union(*(needs[earlier] for earlier in needs[name]))
    assert "margay_watchdog" in needs["margay_disks"] and "margay_disks" in needs["margay_boot"]
    assert all("margay_boot" in needs[f"margay_{name}"] for name in ("agent", "dataplane", "management"))
    assert not needs["margay_dataplane"] & {"margay_agent", "margay_management"}


def test_the_scripts_pass_shellcheck_and_can_be_run():
    """They have no .sh in their names, by which the linter finds scripts."""
    scripts = [OVERLAY / "etc/rc", *OVERLAY.glob("etc/rc.d/*"), *OVERLAY.glob("usr/local/libexec/margay/*")]
    subprocess.run(["shellcheck", *scripts], check=True)
    assert [path.name for path in scripts if not path.stat().st_mode & 0o100] == ["service.subr"]
