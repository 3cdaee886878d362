"""Virtual servers and pools as settings: their files, sensitive changes, reverts, states and alarms."""

import os
import signal

import pytest

from lab.daemon import authority
from lab.managed import alarms, apply, edited, upload
from lab.process import free_port
from lab.roles import wait_restarted
from lab.terminating import files

# No machine has these ports.
IDS = {"name": "ids", "port": "absent0", "group": "sensors"}
SPARE = {"name": "spare", "port": "absent1", "enabled": False}
IPS = {"name": "ips", "inside": "absent2", "outside": "absent3"}
POOL = {"name": "web", "tls": True, "backends": [{"address": "127.0.0.1:9"}], "health": {"kind": "none"}}


def server(root, **settings):
    certificates = [files(root.leaf("shop.test"))]
    listen = f"127.0.0.1:{free_port()}"
    return {"name": "shop", "listen": listen, "pool": "web", "certificates": certificates, **settings}


def guarded(root):
    clients = {"client_certificates": "required", "client_ca": root.cert_file}
    shop = server(root, outputs=["sensors", "spare", "ips"], **clients)
    return {"outputs": [IDS, SPARE], "loops": [IPS], "virtual_servers": [shop], "pools": [POOL]}


@pytest.fixture(scope="module")
def base(root):
    return guarded(root)


def changed(daemon, shop=None, pool=None, **sections):
    """The document in force, with these settings in its virtual server and its pool."""
    document = edited(daemon, **sections)
    for table, settings in (document["virtual_servers"][0], shop), (document["pools"][0], pool):
        table.update(settings or {})
    return document


def refusal(daemon, document):
    reply = daemon.control("check", False, document=document)
    assert not reply["ok"], reply
    return reply["field"], reply["error"]


def test_a_bad_file_is_blamed_on_its_setting(shared_daemon, base, root):
    daemon = shared_daemon(base)
    one, other = root.leaf("one.test"), root.leaf("other.test", key="p384")
    good = {name: upload(daemon, path.read_bytes()) for name, path in files(one).items()}
    wrong_key, junk = upload(daemon, other.key_file.read_bytes()), upload(daemon, b"junk")
    daemon.control("check", document=changed(daemon, {"certificates": [good]}))

    field, error = refusal(daemon, changed(daemon, {"certificates": [good, good | {"key": wrong_key}]}))
    assert field == "virtual_servers.0.certificates.1.key"
    assert "virtual server shop" in error and "the key does not match" in error
    assert refusal(daemon, changed(daemon, {"client_ca": junk}))[0] == "virtual_servers.0.client_ca"
    assert refusal(daemon, changed(daemon, pool={"tls_ca": junk}))[0] == "pools.0.tls_ca"
    daemon.control("check", document=changed(daemon, {"enabled": False, "certificates": [{"certificate": junk}]}))


def test_the_socket_cannot_name_a_new_path_or_reveal_a_key(shared_daemon, base, root):
    daemon = shared_daemon(base)
    foreign = {"certificate": str(root.leaf("foreign.test").cert_file)}
    field, error = refusal(daemon, changed(daemon, {"certificates": [foreign]}))
    assert field == "virtual_servers.0.certificates.0.certificate" and "stored:" in error
    key = str(base["virtual_servers"][0]["certificates"][0]["key"])
    assert "holds a secret" in refusal(daemon, changed(daemon, lists=[{"name": "leak", "file": key}]))[1]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"shop": {"name": "renamed", "outputs": ["ids", "ips"]}}, []),
        ({"shop": {"enabled": False}}, []),
        ({"pool": {"backends": [{"address": "127.0.0.2:9", "state": "drain"}]}}, []),
        ({"shop": {"outputs": ["ips", "capture"]}}, ["sends plaintext to the output capture"]),
        ({"shop": {"listen": "127.0.0.2:8443"}}, ["sends plaintext to the outputs ids, ips"]),
        ({"outputs": [IDS, SPARE | {"enabled": True}]}, ["sends plaintext to the output spare"]),
        ({"shop": {"outputs": ["ids"]}}, ["lets its flows skip the IPS of loop ips"]),
        ({"shop": {"name": "renamed", "outputs": []}}, ["lets its flows skip the IPS of loop ips"]),
        ({"shop": {"client_certificates": "optional"}}, ["no longer requires a client certificate"]),
        ({"pool": {"tls": False}}, ["no longer encrypts what it sends to its backends"]),
        ({"pool": {"tls_name": "other.test"}}, ["trusts other backends"]),
    ],
)
def test_a_change_is_judged(shared_daemon, base, changes, expected):
    daemon = shared_daemon(base)
    found = daemon.control("check", document=changed(daemon, **changes))["sensitive"]
    assert [text.split(" ", 3)[3] for text in found if text.startswith("virtual server")] == expected, found


def test_a_revert_gives_a_virtual_server_no_output_back(start_daemon, root):
    daemon = start_daemon(guarded(root))
    apply(daemon, changed(daemon, {"outputs": ["ips"]}), confirm_seconds=600)
    warnings = daemon.control("revert", serial=1)["warnings"]
    assert "the outputs that virtual server shop had turned off stay off" in warnings
    assert daemon.control("config")["document"]["virtual_servers"][0]["outputs"] == ["ips"]


def test_states_and_alarms_follow_the_checks_and_the_configuration(start_daemon, root, plain_origin):
    live, dead = {"address": authority(plain_origin().address)}, {"address": f"127.0.0.1:{free_port()}"}
    shop = server(root)

    def pools(*backends, kind="tcp"):
        return {"pools": [{"name": "web", "backends": backends, "health": {"kind": kind, "interval_millis": 50}}]}

    def seen():
        reply = daemon.control("balancer")
        verdicts = [backend["healthy"] for backend in reply["pools"][0]["backends"]]
        return reply["virtual_servers"][0]["state"], verdicts, set(alarms(daemon))

    def wait_seen(*expected):
        daemon.wait_until(lambda: seen() == expected, str(expected))

    daemon = start_daemon({"virtual_servers": [shop], **pools(live, dead)})
    wait_seen("degraded", [True, False], {"backend_down"})
    assert f"backend {dead['address']} of pool web" in alarms(daemon)["backend_down"]

    daemon.reload(pools(live | {"state": "drain"}, dead))
    wait_seen("down", [True, False], {"backend_down", "pool_down"})
    daemon.reload(pools(live, dead | {"state": "disabled"}))
    wait_seen("up", [True, None], set())
    daemon.reload(pools(live, dead, kind="none"))
    wait_seen("up", [None, None], set())
    daemon.reload(pools(live, dead))
    wait_seen("degraded", [True, False], {"backend_down"})

    [control] = daemon.pids("control")
    os.kill(control, signal.SIGKILL)
    wait_restarted(daemon, "control", control)
    wait_seen("degraded", [True, False], {"backend_down", "role_restarted"})
    daemon.reload({"virtual_servers": [shop | {"enabled": False}]})
    assert seen()[::2] == ("off", {"role_restarted"})
