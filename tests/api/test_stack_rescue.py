"""The ways back into an appliance that has no shell: after a lock-out, a power cut, or on a full disk."""

import json
import os
import pwd
import re
import sys

import pytest
from sqlalchemy import text

from lab.client import round_trip
from lab.daemon import Daemon
from lab.drafting import put_in_force
from lab.managed import apply, edited
from lab.process import REPOSITORY, free_port, run, wait_for
from lab.resources import audited, ok, refusal
from lab.stack import ApplianceStack, Stack
from margay_mgmt.core.context import connect

OVERLAY = REPOSITORY / "src/base-overlay/debian"
DAEMON_FLAGS = ["--control-group", 60806]
ELSEWHERE = {"management": {"clients": ["192.0.2.0/24"]}}


@pytest.fixture
def data(tmp_path):
    """An ext4 file system whose reserve is given out as on the Debian image."""
    script = (OVERLAY / "usr/lib/margay/mount-disks.sh").read_text()
    user, group = re.search(r"RESERVE=resuid=(\d+),resgid=(\d+)", script).groups()
    assert f"\npostgres:*:{user}:" in (OVERLAY / "etc/passwd").read_text()
    tmp_path.chmod(0o755)
    disk, folder = tmp_path / "disk", tmp_path / "data"
    run("mke2fs", "-q", "-t", "ext4", "-b", "4096", disk, "256M")
    run("mount", "--mkdir", "-o", f"loop,resuid={pwd.getpwnam('postgres').pw_uid},resgid={group}", disk, folder)
    yield folder
    run("umount", "--lazy", folder)
    disk.unlink()


def fill(folder):
    """As the daemon's recorder, which has no part in the reserve."""
    (folder / "filler").touch()
    os.chown(folder / "filler", 60803, 60803)
    recorder = ["setpriv", "--reuid=60803", "--regid=60803", "--clear-groups"]

    def is_full():
        run(*recorder, "sh", "-c", "dd if=/dev/zero bs=4k >>filler; sync -f .", cwd=folder, check=False)
        return os.statvfs(folder).f_bavail == 0

    # ext4 gives back some blocks at each flush.
    wait_for(is_full, "the last block to go")


def nearly_end_a_wal_segment(stack):
    """Beyond three quarters of one, PostgreSQL makes the next as it starts."""
    engine = connect(stack.state / "mgmt/postgres")
    size = "pg_size_bytes(current_setting('wal_segment_size'))"
    with engine.begin() as db:
        db.execute(text("SELECT pg_switch_wal()"))
        db.execute(text(f"SELECT pg_logical_emit_message(true, 'filler', repeat('x', ({size} * 0.8)::int))"))
    engine.dispose()


def reset_admin(stack):
    command = [sys.executable, "-m", "margay_mgmt.stack", "--state", stack.state, "--reset-admin"]
    first, *rest = run(*command, env={"PYTHONPATH": str(REPOSITORY / "src/mgmt-api")}).stdout.decode().splitlines()
    return first.rpartition(" ")[2], "".join(rest)


def test_the_console_starts_and_takes_changes_on_a_full_disk_after_a_power_cut(data, tmp_path, root, tls_origin):
    (tmp_path / "run").mkdir()
    options = {"state": data / "state", "system_socket": tmp_path / "run/system.sock"}
    options["listen"] = f"127.0.0.1:{free_port()}"
    with ApplianceStack(tmp_path / "before", **options) as before:
        before.wait_ready()
        before.setup_code = json.loads((tmp_path / "run/stack.json").read_text())["setup_code"]
        before.signed_in()
        nearly_end_a_wal_segment(before)
    for lock in ("data/postmaster.pid", ".s.PGSQL.5432.lock"):
        (data / "state/mgmt/postgres" / lock).touch()
    with Daemon(tmp_path / "daemon", flags=DAEMON_FLAGS, state=data / "state", roots=root.cert_file) as daemon:
        round_trip(daemon.wait_ready(), tls_origin())
        daemon.wait_event()
        fill(data)
        with ApplianceStack(tmp_path / "stack", **options) as stack:
            admin = stack.wait_ready().signed_in()
            ok(admin.get("/health"))
            put_in_force(admin, management={"clients": ["127.0.0.1"]})
            wait_for(lambda: ok(admin.get("/alarms"))["items"], "the jobs to run")
            assert ok(admin.get("/flows"))["items"] == []
            (data / "filler").unlink()
            wait_for(lambda: ok(admin.get("/flows"))["items"], "the flow that waited")


def test_resetting_the_administrator_lifts_a_lock_out(tmp_path):
    with Stack(tmp_path) as stack:
        stack.wait_ready().signed_in()
        document, client = edited(stack), stack.client()

        def status():
            return refusal(client.get("/users"))[0]

        for unconfirmed in (False, True):
            apply(stack, document | ELSEWHERE)
            if unconfirmed:
                apply(stack, document | {"management": {"clients": ["192.0.2.0/24", "10.0.0.1"]}}, confirm_seconds=600)
            wait_for(lambda: status() == 403, "the lock-out")
            password, told = reset_admin(stack)
            assert "now admits every address" in told and "192.0.2.0/24" in told
            wait_for(lambda: status() == 401, "the way in")
            assert stack.control("config")["document"] == document
        assert {"config.commit", "config.revert"} <= set(audited(stack.signed_in(password=password)))

        put_in_force(stack.signed_in(password=password), management={"clients": ["127.0.0.1"]})
        with stack.outage("margayd"):
            password, told = reset_admin(stack)
            assert "still admits only 127.0.0.1" in told and "margayd does not answer" in told
            stack.signed_in(password=password)
