"""Health checks against nginx, and the verdicts that follow."""

import os
import signal
import socket

import pytest

from lab.balancer import QUICK_CHECKS, Backend, ask, backend_states, wait_states
from lab.daemon import NAME
from lab.managed import alarms
from lab.pki import Identity
from lab.process import free_port, wait_for
from lab.roles import roles, wait_restarted
from lab.terminating import Sites

HTTP_CHECKS = QUICK_CHECKS | {"kind": "http", "path": "/health"}


@pytest.fixture
def start_backend(cleanup, tmp_path):
    return lambda name, **options: cleanup(Backend(tmp_path / name, name, **options))


@pytest.fixture
def sites(root, identity):
    return Sites(root, identity)


def serving(sites):
    names = set()
    for _ in range(8):
        with sites.connect("web") as client:
            names.add(ask(client))
    return names


def test_a_sick_backend_leaves_and_returns_and_the_alarms_follow(sites, start_backend, start_daemon):
    a, b = start_backend("a"), start_backend("b")
    daemon = sites.daemon = start_daemon(sites.add("web", [a, b], {"health": HTTP_CHECKS}).config())
    wait_states(daemon, "web", "healthy", [True, True])
    a.set_sick(True)
    assert wait_states(daemon, "web", "healthy", [False, True])[0]["detail"] == "answered with status 503"
    assert serving(sites) == {"b"}
    assert a.entry()["address"] in alarms(daemon)["backend_down"]
    assert "pool_down" not in alarms(daemon)

    b.kill()
    wait_states(daemon, "web", "detail", ["answered with status 503", "connection refused"])
    assert "web" in alarms(daemon)["pool_down"]
    with sites.connect("web") as client:
        assert client.event().reason == "no_backend"

    a.set_sick(False)
    b.start()
    wait_states(daemon, "web", "healthy", [True, True])
    assert serving(sites) == {"a", "b"}
    assert not {"backend_down", "pool_down"} & set(alarms(daemon))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_checks_send_the_configured_name_and_proxy_header(sites, start_backend, start_daemon, identity, version):
    needs_name = f"server_name {NAME};"
    port = free_port()
    refuser = f"listen 127.0.0.1:{port} default_server; ssl_reject_handshake on; }} server {{"
    backend = start_backend("a", port=port, identity=identity, proxy=True, directives=refuser + needs_name)
    right = {"proxy_protocol": version, "tls": True, "tls_name": NAME, "health": HTTP_CHECKS | {"kind": "https"}}
    sites.add("web", [backend], right)
    sites.add("handshake", [backend], right | {"health": QUICK_CHECKS | {"kind": "tls"}})
    sites.add("nameless", [backend], right | {"tls_name": "other.test"})
    sites.add("headless", [backend], right | {"proxy_protocol": "off"})
    daemon = start_daemon(sites.config())
    for pool in ("web", "handshake"):
        wait_states(daemon, pool, "healthy", [True])
    assert "unrecognized name" in wait_states(daemon, "nameless", "healthy", [False])[0]["detail"]
    wait_states(daemon, "headless", "healthy", [False])
    request = wait_for(lambda: backend.requests("/health"), "the log")[0]
    assert (request["sni"], request["host"], request["proxied_client"]) == (NAME, NAME, "127.0.0.1")


def test_each_failure_is_named(sites, start_backend, start_daemon, cleanup, tmp_path, root):
    plain = start_backend("plain")
    stranger = start_backend("stranger", identity=Identity.root(tmp_path, "Other Root").leaf())
    expired = start_backend("expired", identity=root.leaf(days=(-9, -1)))
    mute = cleanup(socket.create_server(("127.0.0.1", 0))).getsockname()
    tls_checks = QUICK_CHECKS | {"kind": "tls"}
    cases = {
        "missing": (plain, {"health": HTTP_CHECKS | {"path": "/missing"}}, "answered with status 404"),
        "port": (plain, {"health": QUICK_CHECKS | {"port": free_port()}}, "connection refused"),
        "plain": (plain, {"health": tls_checks}, "TLS failed"),
        "mute": (mute, {"health": {"kind": "http", "timeout_millis": 200}}, "no answer within 200 ms"),
        "stranger": (stranger, {"tls": True, "health": tls_checks}, "issuer"),
        "expired": (expired, {"tls": True, "health": tls_checks}, "expired"),
    }
    for name, (backend, pool, _) in cases.items():
        sites.add(name, [backend], pool)
    daemon = start_daemon(sites.config())
    for name, (_, _, cause) in cases.items():
        assert cause in wait_states(daemon, name, "healthy", [False])[0]["detail"]


def test_verdicts_and_loads_outlive_a_restart_of_any_role(sites, start_backend, start_daemon, cleanup):
    a, b = start_backend("a"), start_backend("b")
    a.set_sick(True)
    # Each process checks once, which is too little to bring a backend up: what is known was handed on.
    sites.add("web", [a, b], {"health": HTTP_CHECKS | {"interval_millis": 3_600_000}})
    daemon = sites.daemon = start_daemon(sites.config())
    wait_states(daemon, "web", "healthy", [False, True])
    a.set_sick(False)
    held = cleanup(sites.connect("web"))
    assert ask(held) == "b"
    wait_states(daemon, "web", "connections", [0, 1])

    control = roles(daemon)["control", 0]["pid"]
    os.kill(control, signal.SIGKILL)
    wait_restarted(daemon, "control", control)
    wait_states(daemon, "web", "healthy", [False, True])
    wait_states(daemon, "web", "connections", [0, 1])

    workers = [roles(daemon)["worker", index]["pid"] for index in (0, 1)]
    for worker in reversed(workers):
        os.kill(worker, signal.SIGKILL)
    wait_restarted(daemon, "worker", workers[0])
    assert serving(sites) == {"b"}


def test_a_backend_that_is_no_longer_checked_is_no_longer_down(sites, start_backend, start_daemon):
    a = start_backend("a")
    a.set_sick(True)
    daemon = sites.daemon = start_daemon(sites.add("web", [a], {"health": HTTP_CHECKS}).config())
    wait_states(daemon, "web", "healthy", [False])
    daemon.reload(sites.add("web", [a]).config())
    assert serving(sites) == {"a"}
    assert backend_states(daemon, "web")[0]["healthy"] is None
