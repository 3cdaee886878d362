"""The launcher as an appliance runs it, and the console's own certificate."""

import json
import os
import ssl
import sys
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives import serialization

from lab.client import round_trip
from lab.daemon import Daemon
from lab.process import REPOSITORY, run, wait_for
from lab.resources import audited, ok, refusal
from lab.stack import ApplianceStack, Stack
from margay_mgmt.stack.ownership import open_passage

API_ID = 60806
NGINX_ID = 60805
STRANGER_ID = 60999
BACKUP = {"passphrase": "twelve characters or more"}


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    """Its state was made by a stack whose API was root, and has a user and a backup. No daemon runs."""
    folder = tmp_path_factory.mktemp("appliance")
    folder.chmod(0o755)
    (folder / "run").mkdir()
    options = {"state": folder / "state", "system_socket": folder / "run/system.sock"}
    with Stack(folder / "before", **options) as before:
        before.wait_ready()
        assert published(before)["setup_code"] == before.setup_code
        assert reset_admin(before) == f"There is no account yet. Set-up code: {before.setup_code}\n"
        ok(before.signed_in().post("/backups", json=BACKUP))
        wait_for(lambda: published(before)["setup_code"] is None, "the spent code to be withdrawn")
    assert not (folder / "run/stack.json").exists()
    with ApplianceStack(folder / "stack", **options) as stack:
        yield stack.wait_ready()


def published(stack):
    return json.loads((stack.state.parent / "run/stack.json").read_text())


def reset_admin(stack, *name):
    command = [sys.executable, "-m", "margay_mgmt.stack", "--state", stack.state, "--reset-admin", *name]
    return run(*command, env={"PYTHONPATH": str(REPOSITORY / "src/mgmt-api")}).stdout.decode()


def test_where_paths_are_absolute_each_program_reaches_its_own_files_and_a_stranger_none(box):
    folder = box.state / "mgmt"

    def usable(uid):
        """As on FreeBSD. The search starts in the state folder, whose parents here are private."""
        user = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        script = 'for file; do if [ -r "$file" ] || [ -w "$file" ]; then echo "$file"; fi; done'
        files = [file.relative_to(box.state) for file in folder.rglob("*") if not file.is_symlink()]
        return set(run(*user, "sh", "-c", script, "sh", *files, cwd=box.state).stdout.decode().split())

    mode = folder.stat().st_mode
    open_passage(folder, "freebsd15")
    try:
        assert {"mgmt/web/nginx.conf", "mgmt/web/api.sock"} <= usable(NGINX_ID)
        assert usable(STRANGER_ID) <= {"mgmt/web/served.pem", "mgmt/stack.lock", "mgmt/stack.json"}
    finally:
        folder.chmod(mode)


def test_the_api_serves_without_a_daemon_and_finds_one_that_comes(box, root, tls_origin):
    admin = box.signed_in()
    assert refusal(admin.get("/health")) == (503, "unhealthy")
    assert refusal(admin.get("/system")) == (503, "system_unavailable")
    down = {"daemon_unavailable", "system_unavailable"}
    wait_for(lambda: {alarm["kind"] for alarm in ok(admin.get("/alarms"))["items"]} == down, "both alarms")

    flags = ["--control-group", API_ID]
    with Daemon(box.folder / "daemon", flags=flags, state=box.state, roots=root.cert_file) as daemon:
        round_trip(daemon.wait_ready(), tls_origin())
        wait_for(lambda: ok(admin.get("/flows"))["items"], "the flow in the log")
        ok(admin.get("/health"))
        ok(admin.get("/captures"))
        ok(admin.post("/backups", json=BACKUP))
        _, earlier = ok(admin.get("/backups"))["items"]
        ok(admin.post(f"/backups/{earlier['name']}/restore", json=BACKUP))


@pytest.mark.parametrize("name", ["api", "jobs"])
def test_the_api_keeps_nothing_of_roots_also_after_a_restart(box, name):
    first = box.pid(name)
    box.kill(name)
    wait_for(lambda: box.pid(name) != first, "the restart")
    process = Path(f"/proc/{box.pid(name)}")
    wait_for(lambda: "Uid:" + f"\t{API_ID}" * 4 in (process / "status").read_text(), "root to be dropped")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    assert (set(status["Gid"].split()), status["Groups"].split()) == ({str(API_ID)}, [])
    launchers = {os.path.realpath(fd).rpartition("/")[2] for fd in Path(f"/proc/{box.process.pid}/fd").iterdir()}
    own = {os.path.realpath(fd).rpartition("/")[2] for fd in (process / "fd").iterdir()}
    private = {held for held in launchers if held.startswith("socket:") or held.endswith((".lock", ".log"))}
    assert "stack.lock" in private and private.isdisjoint(own)
    ok(box.signed_in().get("/users"))


def test_the_apis_user_cannot_replace_what_root_acts_on(box):
    def may(script):
        user = [f"--reuid={API_ID}", f"--regid={API_ID}", "--clear-groups"]
        return run("setpriv", *user, "sh", "-c", script, cwd=box.state / "mgmt", check=False).returncode == 0

    assert may("cat secret.key web/served.pem && touch own && rm own")
    forbidden = ["mv web away", "mv logs away", "mv node away", "cat web/key.pem", "touch web/x", "ls postgres/data"]
    assert [script for script in forbidden if may(script)] == []
    assert (box.state.parent / "run/stack.json").stat().st_mode & 0o777 == 0o600


def test_an_uploaded_certificate_is_served_at_once_and_can_be_removed(box, root):
    admin, own = box.signed_in(), box.served()
    issuer = root.intermediate()
    leaf = issuer.leaf("localhost", "192.0.2.10")
    locked = serialization.BestAvailableEncryption(b"open sesame")
    key = leaf.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, locked)
    text = b"\n".join([b"Bag Attributes", issuer.pem, root.leaf("other.test").pem, key, leaf.pem]).decode()
    as_saved = "\ufeff" + text.replace("\n", " \r\n")
    assert refusal(admin.put("/system/certificate", json={"certificate": as_saved})) == (422, "passphrase_required")
    change = {"certificate": as_saved, "passphrase": "open sesame"}
    assert refusal(admin.put("/system/certificate", json=change | {"passphrase": "no"})) == (422, "wrong_passphrase")

    shown = ok(admin.put("/system/certificate", json=change))
    assert [one["sha256"] for one in shown["chain"]] == [leaf.sha256, issuer.sha256]
    assert (shown["uploaded"], shown["names"]) == (True, ["localhost", "192.0.2.10"])
    box.wait_serving(leaf.der)
    wait_for(lambda: published(box)["fingerprint"] == bytes.fromhex(leaf.sha256).hex(":").upper(), "the banner")
    box.kill("nginx")

    trust = ssl.create_default_context(cafile=root.cert_file)
    same = {"base_url": admin.base_url, "cookies": admin.cookies, "headers": admin.headers, "timeout": admin.timeout}
    with httpx.Client(verify=trust, trust_env=False, **same) as trusting:
        audit = ok(trusting.get("/audit"))
        assert leaf.sha256 in str(audit) and "sesame" not in str(audit) and "PRIVATE" not in str(audit)
        assert not ok(trusting.delete("/system/certificate"))["uploaded"]
    box.wait_serving(own)
    assert {box.served() for _ in range(20)} == {own}
    assert not list(box.state.glob("mgmt/**/console-certificate.pem"))


def test_a_certificate_that_would_shut_browsers_out_is_refused(box, root):
    admin, own, good = box.signed_in(), box.served(), root.leaf()

    def code(identity, key=None, certificate=None):
        body = {"certificate": certificate or identity.pem.decode(), "key": key or identity.key_file.read_text()}
        status, found = refusal(admin.put("/system/certificate", json=body))
        assert status == 422
        return found

    assert code(good, key=root.leaf().key_file.read_text()) == "key_mismatch"
    assert code(good, key="none") == code(good, certificate=good.pem.decode()[:200]) == "unreadable"
    assert code(root.leaf(days=(-30, -1))) == "expired"
    assert code(root.leaf(days=(1, 30))) == "not_yet_valid"
    assert {code(one) for one in (root, root.client(), root.leaf(key="rsa1024"))} == {"unsuitable"}
    assert box.served() == own and "system.certificate_failed" in audited(admin)


def test_a_stored_certificate_that_nginx_refuses_leaves_the_console_up(box, root):
    own, stored = box.served(), box.state / "mgmt/console-certificate.pem"
    stored.with_suffix(".new").write_bytes(root.leaf().pem + root.leaf().key_file.read_bytes())
    stored.with_suffix(".new").rename(stored)
    box.wait_output("the uploaded certificate is not used")
    box.kill("nginx")
    assert not ok(box.signed_in().get("/system/certificate"))["uploaded"]
    assert box.served() == own
    # The file stays: removing it would reload nginx, which would close the next test's connection.


def test_nginx_sends_a_backup_itself_and_only_when_the_api_says_so(box):
    admin = box.signed_in()
    name = ok(admin.get("/backups"))["items"][0]["name"]
    stored = (box.state / "mgmt/backups" / name).read_bytes()
    whole = ok(admin.get(f"/backups/{name}"))
    assert (whole.content, whole.headers["Cache-Control"]) == (stored, "no-store")
    assert name in whole.headers["Content-Disposition"]
    # The API itself knows no ranges.
    part = admin.get(f"/backups/{name}", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, stored[10:20])
    loan = next((box.state / "mgmt/web/loans").iterdir())
    assert admin.get(f"{box.url}/_loan/{loan.name}").status_code == 404


# Last, because the password that the others use is gone afterwards.
def test_reset_admin_gives_a_password_and_ends_the_sessions(box):
    before = box.signed_in()
    name, _, password = reset_admin(box).removeprefix("The password of ").strip().partition(" is now: ")
    assert name == "admin" and refusal(before.get("/users")) == (401, "not_signed_in")
    assert "user.reset" in audited(box.signed_in(password=password))
