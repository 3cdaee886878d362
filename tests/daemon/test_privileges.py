"""Who the roles run as, and what they are left with."""

import os
import shutil
import signal
import stat
import tempfile
from pathlib import Path

from lab.client import round_trip
from lab.daemon import Daemon
from lab.roles import ROLES, proc_status, roles, wait_restarted

NOBODY = 65534
FILTER_MODE = "2"


def assert_confined(pid):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        status = proc_status(thread.name)
        assert (status["Seccomp"], status["NoNewPrivs"]) == (FILTER_MODE, "1")
        assert int(status["Seccomp_filters"]) > int(proc_status("self")["Seccomp_filters"])
        assert {int(status[held], 16) for held in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
    (core_limit,) = (line for line in Path(f"/proc/{pid}/limits").read_text().splitlines() if "core file" in line)
    assert core_limit.split()[4:6] == ["0", "0"]


def assert_works(daemon, origin):
    assert round_trip(daemon, origin).event().verdict == ("inspect", "completed")
    daemon.wait_until(lambda: b"ping" in daemon.pcap.read_bytes(), "the mirror")
    daemon.reload()
    (signer,) = daemon.pids("signer")
    os.kill(signer, signal.SIGKILL)
    wait_restarted(daemon, "signer", signer)
    daemon.control("self_test")


def test_each_role_has_a_user_of_its_own_and_no_privilege(daemon):
    users = {}
    for (role, _), entry in roles(daemon).items():
        status = proc_status(entry["pid"])
        (user,), (group,) = set(status["Uid"].split()), set(status["Gid"].split())
        assert users.setdefault(role, int(user)) == int(user) == int(group) >= 60800
        assert (status["Groups"], int(status["CapBnd"], 16)) == ("", 0)
        assert_confined(entry["pid"])
    assert len(set(users.values())) == len(ROLES)


def test_the_recorder_goes_before_the_workers_on_a_shared_core(daemon):
    def niceness(role):
        return {os.getpriority(os.PRIO_PROCESS, pid) for pid in daemon.pids(role)}

    own = os.getpriority(os.PRIO_PROCESS, 0)
    assert (niceness("recorder"), niceness("worker")) == ({own - 10}, {own})


def test_a_worker_is_one_thread_on_a_core_of_its_own(daemon):
    statuses = [proc_status(pid) for pid in daemon.pids("worker")]
    assert {status["Threads"] for status in statuses} == {"1"}
    cores = {int(status["Cpus_allowed_list"]) for status in statuses}
    assert len(cores) == min(2, len(os.sched_getaffinity(0)))


def test_only_the_signer_can_read_a_key(daemon):
    signer = int(proc_status(*daemon.pids("signer"))["Uid"].split()[0])
    keys = [path for path in daemon.state.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert keys
    for key in keys:
        assert (key.stat().st_uid, stat.S_IMODE(key.stat().st_mode) & 0o077) == (signer, 0)
    for (role, _), entry in roles(daemon).items():
        held = {Path(os.path.realpath(link)) for link in Path(f"/proc/{entry['pid']}/fd").iterdir()}
        assert role == "signer" or not held & {*keys, *(key.parent for key in keys)}, role


def test_root_may_keep_everything_under_private_parents(cleanup, tmp_path, root, tls_origin):
    private = tmp_path / "private"
    private.mkdir(mode=0o700)
    daemon = cleanup(Daemon(private, roots=root.cert_file, state=private / "a" / "b", umask=0o077)).wait_ready()
    assert_works(daemon, tls_origin())
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert "0" not in {proc_status(entry["pid"])["Uid"].split()[0] for entry in roles(daemon).values()}


def test_an_ordinary_user_may_run_it(cleanup, root, tls_origin):
    # pytest's own folders are closed to other users.
    home = Path(cleanup(tempfile.TemporaryDirectory(prefix="margay-")))
    os.chown(home, NOBODY, NOBODY)
    roots = shutil.copy(root.cert_file, home)
    as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    daemon = cleanup(Daemon(home, roots=roots, prefix=as_nobody)).wait_ready()
    assert_works(daemon, tls_origin())
    for entry in roles(daemon).values():
        assert set(proc_status(entry["pid"])["Uid"].split()) == {str(NOBODY)}
        assert_confined(entry["pid"])
