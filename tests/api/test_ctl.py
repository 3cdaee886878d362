"""margayctl against the real stack."""

import hashlib
import json
import os
import pty
import socket
import ssl
import subprocess
import sys
import time

import pytest

from lab.client import Client, client_context, round_trip
from lab.ctl import ctl_for
from lab.daemon import NAME, authority
from lab.process import DEADLINE, REPOSITORY, Background, free_port, run, wait_for
from lab.siem import SplunkDouble
from lab.stack import PASSWORD, Stack

PROGRAM = [sys.executable, "-m", "margay_mgmt.ctl"]
ENVIRONMENT = {"PYTHONPATH": str(REPOSITORY / "src/mgmt-api")}


@pytest.fixture(scope="module")
def box(tmp_path_factory, root):
    with Stack(tmp_path_factory.mktemp("stack"), roots=root.cert_file) as stack:
        stack.wait_ready()
        stack.profile = stack.folder / "ctl/profile.json"
        stack.fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(stack.certificate.read_text())).hexdigest()
        words = ["setup", stack.url, "--fingerprint", stack.fingerprint, "--profile", stack.profile]
        run(*PROGRAM, *words, stdin=f"{stack.setup_code}\r\n{PASSWORD}\r\n".encode(), env=ENVIRONMENT)
        yield stack


@pytest.fixture
def ctl(box, capsys, monkeypatch):
    return ctl_for(box.profile, capsys, monkeypatch)


def test_signing_in_trusts_only_what_was_given(box, ctl, tmp_path, root):
    assert box.profile.stat().st_mode & 0o777 == 0o600
    assert PASSWORD not in box.profile.read_text()
    mine = {"profile": tmp_path / "mine.json", "stdin": PASSWORD}
    assert "Not signed in" in ctl("status", status=3, **mine).errors
    assert box.fingerprint in ctl("login", box.url, status=2, **mine).errors
    assert "another SHA-256" in ctl("login", box.url, "--fingerprint", "00" * 32, status=6, **mine).errors
    assert "CERTIFICATE_VERIFY_FAILED" in ctl("login", box.url, "--ca", root.cert_file, status=6, **mine).errors
    ctl("login", f"127.0.0.1:{free_port()}", status=6, **mine)
    assert not mine["profile"].exists()

    ctl("login", box.url, "--ca", box.certificate, **mine)
    token = json.loads(mine["profile"].read_text())["token"]
    assert ctl("whoami", "--json", **mine).json()["role"] == "administrator"
    ctl("logout", **mine)
    ctl("login", box.url, "--token", profile=mine["profile"], stdin=token, status=3)


def test_a_role_without_the_right_gets_its_own_status(box, ctl, tmp_path):
    ctl("users", "add", "poller", "siem_reader", "--no-password")
    token = ctl("tokens", "add", "feed", "--user", "poller", "--expires", "2d").out
    ctl("login", box.url, "--token", "--ca", box.certificate, stdin=token, profile=tmp_path / "p")
    assert '"user.create"' in ctl("api", "GET", "/feeds/audit", "limit=1000", profile=tmp_path / "p").out
    ctl("rules", status=3, profile=tmp_path / "p")
    ctl("users", "remove", "poller")
    ctl("users", "remove", "poller", status=4)


def test_a_rule_goes_from_the_draft_into_force_and_back(ctl, tmp_path):
    ctl("rules", "add", "a/b ..", "block", "--names", "blocked.test,.other.test")
    reviewed = ctl("config", "diff", "--json").json()["etag"]
    ctl("rules", "set", "a/b ..", "ports=[443]")
    assert "blocked.test" in ctl("config", "diff").out
    ctl("config", "commit", "--etag", reviewed, status=5)
    assert "valid" in ctl("config", "check").out
    assert "would change" in ctl("config", "replay").out
    answer = ctl("config", "commit", "-m", "Block", "--confirm", "5m", "--json").json()
    assert answer["pending"]
    ctl("config", "confirm")
    assert ctl("explain", "blocked.test", "--json").json()["action"] == "block"

    exported = tmp_path / "margay.toml"
    ctl("config", "export", "-o", exported)
    ctl("config", "rollback", answer["revision"]["number"] - 1)
    assert "inspect" in ctl("explain", "blocked.test").out
    exported.write_text(exported.read_text(), encoding="utf-16", newline="\r\n")
    ctl("config", "import", exported)
    assert "a/b .." in ctl("rules").out
    ctl("config", "discard", status=2)
    ctl("config", "discard", "--yes")
    assert "rollback" in ctl("config", "history").out


def test_a_problem_names_its_field_and_leaves_the_file(ctl, tmp_path):
    assert "margayctl: workers: " in ctl("config", "set", "workers=many", status=1).errors
    problem = json.loads(ctl("--json", "config", "set", "workers=many", status=1).errors)
    assert problem["errors"][0]["field"] == "workers"
    (tmp_path / "old.csv").write_text("kept")
    ctl("flows", "export", "nonsense:((", "-o", tmp_path / "old.csv", status=1)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old.csv", "kept")]


def test_flows_are_followed_found_and_exported(box, ctl, cleanup, tls_origin, tmp_path):
    origin = tls_origin()
    words = ["flows", "follow", f"port:{origin.port}", "-n", "1", "--json", "--profile", box.profile]
    follower = cleanup(Background([*PROGRAM, *words], tmp_path / "follow.log", ENVIRONMENT))
    wait_for(lambda: (round_trip(box, origin), time.sleep(0.5)) and follower.process.poll() is not None, "a flow")
    assert json.loads(follower.output())["name"] == NAME
    [flow] = ctl("flows", "search", f"port:{origin.port}", "--since", "1h", "-n", "1", "--json").json()["items"]
    assert "origin_certificate.subject" in ctl("flows", "show", flow["id"]).out
    assert NAME in ctl("flows", "top", "name").out
    ctl("flows", "export", "-o", tmp_path / "flows.csv")
    assert NAME in (tmp_path / "flows.csv").read_text()
    assert ctl("flows", "settings", "max_days=7", "--json").json()["max_days"] == 7


def test_a_destination_is_added_tested_and_shown_harmlessly(box, ctl, cleanup, root, identity):
    splunk, name = cleanup(SplunkDouble(root, identity)), "[red]x\x1b]0;title\x07\u202e"
    url = splunk.settings["url"]
    ctl("destinations", "add", name, "splunk", url, "secret=-", f"ca=@{root.cert_file}", stdin="wrong")
    assert "credentials were refused" in ctl("destinations", "test", name, status=1).errors
    ctl("destinations", "set", name, "secret=-", stdin=splunk.TOKEN)
    ctl("destinations", "test", name)
    assert r"[red]x\x1b]0;title\x07\u202e" in ctl("destinations").out
    assert "\x1b" not in ctl("audit", "--action", "destination").out + ctl("destinations", "--json").out
    ctl("destinations", "remove", name)


def test_a_list_and_a_root_are_uploaded(ctl, tmp_path, root):
    (tmp_path / "names.txt").write_text(".partner.test\nnot a name!\n")
    assert "line 2" in ctl("lists", "put", "partners", tmp_path / "names.txt").errors
    ctl("trust", "add", "distrusted", root.intermediate().sending().cert_file)
    assert "Test Intermediate" in ctl("trust").out
    ctl("config", "commit")
    assert "covered by .partner.test" in ctl("lists", "search", "partners", "www.partner.test").errors
    assert "partner.test" in ctl("lists", "export", "partners").out


def test_a_ca_is_staged_and_discarded(ctl):
    staged = ctl("ca", "generate", "common_name=Next CA", "--json").json()["authority"]["id"]
    assert "Next CA" in ctl("ca").out
    assert "BEGIN CERTIFICATE" in ctl("ca", "export", staged).out
    ctl("ca", "discard", staged)
    assert "Next CA" not in ctl("ca").out


def test_a_backup_sets_up_a_new_box(ctl, start_stack, tmp_path):
    file, passphrase = tmp_path / "margay.backup", "une phrase très longue\n"
    ctl("backup", "create", "-o", file, stdin=passphrase)
    assert file.stat().st_mode & 0o777 == 0o600
    new = start_stack()
    server = [new.url, "--ca", new.certificate]
    # The configuration names files in the first box's folder.
    ctl("backup", "setup", file, *server, "configuration=false", stdin=f"{new.setup_code}\n{passphrase}")
    ctl("login", *server, stdin=PASSWORD, profile=tmp_path / "new.json")


def test_a_terminal_sees_progress(box, tmp_path):
    screen, terminal = pty.openpty()
    words = [*PROGRAM, "config", "export", "-o", "out.toml", "--profile", box.profile]
    environment = os.environ | ENVIRONMENT | {"TERM": "xterm"}
    subprocess.run(words, stderr=terminal, env=environment, cwd=tmp_path, timeout=4 * DEADLINE, check=True)
    assert b"Writing out.toml" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("status", "listeners:"),
        ("counters", "open_flows"),
        ("config", "revision.number"),
        ("config show", "proxy.listen"),
        ("users", "administrator"),
        ("tokens", "margayctl on"),
        ("audit verify", "yes"),
        ("lists", "finance"),
        ("decryption stop", "no"),
        ("decryption resume", "yes"),
        ("backup schedule keep=3", "every_hours"),
        ("flows fields", "client"),
        ("flows usage", "partitions"),
        ("bypass quick.test --for 1h", "is in force"),
    ],
)
def test_a_command_answers_people_and_scripts(ctl, words, shown):
    assert shown in ctl(*words.split()).out
    assert ctl(*words.replace("quick", "other").split(), "--json").json()


def test_an_output_is_set_tested_and_removed_and_a_capture_is_taken(ctl, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:
        sensor.bind(("127.0.0.1", 0))
        sensor.settimeout(DEADLINE)
        ctl("config", "discard", "--yes")
        ctl("outputs", "set", "ids", "kind=vxlan", f"address=127.0.0.1:{sensor.getsockname()[1]}")
        ctl("outputs", "set", "ids", "vni=7")
        ctl("config", "commit")
        marker = ctl("outputs", "test", "ids", "--json").json()["marker"]
        while marker.encode() not in (datagram := sensor.recv(2000)):
            pass
        assert datagram[4:7] == bytes([0, 0, 7])
    assert ctl("outputs").out.splitlines()[1].split()[:2] == ["ids", "vxlan"]
    ctl("outputs", "remove", "ids")
    ctl("config", "commit")
    assert "no port absent0" in ctl("wiring", "assign", "absent0", "mirror", status=5).errors

    started = ctl("captures", "start", "--client", "10.1.2.3", "--port", "443", "--json").json()["capture"]
    assert (started["filter"]["clients"], started["filter"]["ports"]) == (["10.1.2.3/32"], [443])
    ctl("captures", "stop")
    ctl("captures", "download", started["file"], "-o", tmp_path / "saved")
    assert (tmp_path / "saved").read_bytes().startswith(b"\n\r\r\n")


def test_a_service_is_published_and_its_backend_drained(box, ctl, plain_origin, root, identity):
    backend, listen = authority(plain_origin().address), ("127.0.0.1", free_port())
    ctl("config", "discard")
    ctl("pools", "set", "web", "health.interval_millis=100")
    ctl("pools", "set", "web", "health.rise=1")
    ctl("pools", "set-backend", "web", backend, "weight=3")
    ctl("pools", "set-backend", "web", backend, "emergency=true")
    settings = f"listen={authority(listen)}", "pool=web"
    ctl("virtual-servers", "set-certificate", "shop", identity.cert_file, *settings, "--key", identity.key_file)
    assert ctl("pools", "show", "web", "--json").json()["pool"] == {
        "name": "web",
        "health": {"interval_millis": 100, "rise": 1},
        "backends": [{"address": backend, "weight": 3, "emergency": True}],
    }
    ctl("config", "commit")
    assert ctl("files", "upload", root.cert_file, "--kind", "certificates").out.strip() in ctl("files").out

    with Client(box, listen).handshake(context=client_context(root.cert_file)) as client:
        client.send(b"ping")
        assert client.recv_until(b"ping") == b"ping"
        assert "open connections: 1" in ctl("balancer", "drain", "web", backend, "--wait", "1s", status=1).errors
        assert ctl("balancer").out.splitlines()[-1].split()[:3] == ["web", backend, "drain"]
    assert "has drained" in ctl("balancer", "drain", "web", backend, "--wait", "30s").out
    assert "is active" in ctl("balancer", "enable", "web", backend).out
    assert "no backend 127.0.0.1:1" in ctl("balancer", "disable", "web", "127.0.0.1:1", status=4).errors
    ctl("virtual-servers", "disable", "shop")
    assert ctl("balancer", "--json").json()["virtual_servers"][0]["state"] == "off"


def test_content_is_published_and_withdrawn(ctl, tmp_path):
    (film := tmp_path / "film.mp4").write_bytes(b"frames")
    ctl("content", "put", "films", film, "--path", "new year/a#b.mp4")
    [stored] = ctl("content", "--json").json()["items"]
    assert (stored["folder"], stored["path"], stored["bytes"]) == ("films", "new year/a#b.mp4", 6)
    ctl("content", "remove", "films", stored["path"])
    assert ctl("content", "--json").json()["items"] == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_left_is_no_failure(box, flags):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [*PROGRAM, "status", *flags, "--profile", box.profile]
        ended = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=ENVIRONMENT, check=False)
    assert (ended.returncode, ended.stderr) == (141, b"")
