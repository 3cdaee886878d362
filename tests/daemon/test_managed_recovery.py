"""Configuration writes and lock-out: kills, restarts, timers and fallbacks."""

import json
import os
import signal
import socket
import threading
import time
from contextlib import suppress

import pytest

from lab.client import Client, round_trip
from lab.daemon import NAME
from lab.managed import alarms, apply, edited, upload, wait_serial
from lab.origin import http
from lab.process import free_port, wait_for
from lab.roles import is_running, roles, wait_restarted

BLOCK = [{"action": "block", "names": [NAME]}]


def cut_power(daemon):
    pids = [role["pid"] for role in roles(daemon).values()]
    os.kill(daemon.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids)), "the roles to end")
    daemon.stop()


def kill_control(daemon):
    (pid,) = daemon.pids("control")
    os.kill(pid, signal.SIGKILL)
    wait_restarted(daemon, "control", pid)


def test_a_lock_out_ends_by_itself_although_control_restarts(start_daemon, tls_origin):
    daemon, origin = start_daemon({"proxy": {"listen": [f"127.0.0.1:{free_port()}"]}}), tls_origin()
    seed, _ = edited(daemon), daemon.proxy
    pending = apply(daemon, seed | {"proxy": {}}, confirm_seconds=5)["pending"]
    with pytest.raises(ConnectionRefusedError):
        Client(daemon)
    kill_control(daemon)
    config = wait_serial(daemon, 2)
    assert (config["document"], config["pending"], config["last_revert"]["cause"]) == (seed, None, "timeout")
    assert config["last_revert"]["time"] >= pending["deadline"] - 1
    assert "not confirmed in time" in alarms(daemon)["config_reverted"]
    assert round_trip(daemon, origin).event().action == "inspect"
    assert daemon.control("confirm", False, serial=1)["code"] == "not_pending"
    apply(daemon, seed)
    assert "config_reverted" not in alarms(daemon)


def test_a_restart_reverts_what_was_not_confirmed_and_keeps_what_was(start_daemon):
    daemon = start_daemon()
    confirmed = edited(daemon, rules=BLOCK)
    apply(daemon, confirmed, confirm_seconds=600, label="kept")
    assert apply(daemon, confirmed, False)["code"] == "pending"
    daemon.control("confirm", serial=1)
    kill_control(daemon)
    apply(daemon, confirmed | {"management": {"clients": ["192.0.2.1"]}}, confirm_seconds=600)
    for _ in range(2):
        cut_power(daemon)
        daemon = start_daemon(state=daemon.state)
        config = daemon.control("config")
        assert (config["serial"], config["document"], config["label"]) == (3, confirmed, "kept")
        assert (config["last_revert"]["serial"], config["last_revert"]["cause"]) == (2, "restart")
        assert "before a restart" in alarms(daemon)["config_reverted"]


def test_a_revert_turns_no_plaintext_back_on(start_daemon):
    rule = {"name": "web", "action": "inspect", "names": [NAME]}
    daemon = start_daemon({"rules": [rule]})
    quiet = edited(daemon, mirror={}, rules=[rule | {"outputs": []}])
    apply(daemon, quiet | {"node": "other"}, confirm_seconds=600)
    assert "mirror.pcap stays off" in daemon.control("revert", serial=1)["warnings"]
    assert daemon.control("config")["document"] == quiet
    assert "config_reverted" not in alarms(daemon)


def test_what_the_supervisor_refuses_is_not_stored(start_daemon):
    daemon = start_daemon()
    apply(daemon, edited(daemon, rules=BLOCK))
    before = daemon.control("config")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        reply = apply(daemon, edited(daemon, proxy={"listen": [f"127.0.0.1:{taken.getsockname()[1]}"]}), False)
    assert (reply["code"], "in use" in reply["error"]) == ("invalid", True)
    cut_power(daemon)
    assert start_daemon(state=daemon.state).control("config") == before


@pytest.mark.parametrize("victim", ["control", "supervisor"])
def test_a_kill_during_writes_leaves_a_whole_revision(start_daemon, victim):
    daemon = start_daemon({"workers": 1})
    seed, answered, killed = edited(daemon), [0], threading.Event()

    def numbered(serial):
        return seed | {"node": f"n{serial}", "rules": [{"action": "block", "note": str(serial) * 1000}] * 50}

    def write():
        with suppress(OSError, ValueError):
            while not killed.is_set():
                answered.append(apply(daemon, numbered(answered[-1] + 1))["serial"])

    staged = daemon.state / "control/staged-configuration-previous.json"
    pids = [role["pid"] for role in roles(daemon).values()]
    (pid,) = daemon.pids("control") if victim == "control" else [daemon.pid]
    writer = threading.Thread(target=write)
    writer.start()
    daemon.wait_until(lambda: len(answered) > 1, "an apply")
    while writer.is_alive() and not staged.exists():
        time.sleep(0.0005)
    os.kill(pid, signal.SIGKILL)
    killed.set()
    writer.join()
    if victim == "control":
        wait_restarted(daemon, "control", pid)
        answered.append(daemon.control("config")["serial"])
        cut_power(daemon)
    wait_for(lambda: not any(map(is_running, pids)), "the roles to end")

    daemon = start_daemon(state=daemon.state)
    config = daemon.control("config")
    assert config["serial"] - answered[-1] in ((0,) if victim == "control" else (0, 1))
    assert (config["document"], config["last_revert"]) == (numbered(config["serial"]), None)


@pytest.mark.parametrize("fault", ["cut short", "newer format", "file gone", "port taken"])
def test_a_revision_that_cannot_be_loaded_gives_way_to_the_one_before(start_daemon, cleanup, fault):
    daemon, port = start_daemon({"mirror": {"pcap": None}}), free_port()
    good = edited(daemon, rules=BLOCK)
    apply(daemon, good)
    lists = [{"name": "a", "file": upload(daemon, b"a.test")}]
    apply(daemon, good | {"lists": lists, "proxy": {"listen": [f"127.0.0.1:{port}"]}})
    daemon.stop()
    stored = daemon.state / "control/configuration.json"
    if fault == "cut short":
        stored.write_bytes(stored.read_bytes()[:100])
    elif fault == "newer format":
        stored.write_text(json.dumps(json.loads(stored.read_text()) | {"format": 2}))
    elif fault == "file gone":
        next(daemon.state.glob("control/file-*")).unlink()
    else:
        cleanup(socket.create_server(("127.0.0.1", port)))
    failed = stored.read_bytes()

    daemon = start_daemon(state=daemon.state)
    config = daemon.control("config")
    assert (config["serial"], config["document"]) == (3, good)
    assert "serial 2 could not be loaded" in alarms(daemon)["config_reverted"]
    assert (daemon.state / "control/configuration-failed.json").read_bytes() == failed


def test_with_nothing_to_load_only_unmanage_returns_to_the_file(start_daemon):
    daemon = start_daemon()
    apply(daemon, edited(daemon, rules=BLOCK))
    daemon.stop()
    daemon = start_daemon(flags=["--unmanage"], state=daemon.state)
    assert (daemon.control("config")["managed"], daemon.control("explain", host=NAME)["action"]) == (False, "inspect")
    assert apply(daemon, edited(daemon))["serial"] == 2
    daemon.stop()
    for path in daemon.state.glob("control/configuration*.json"):
        path.write_text("{")
    refused = start_daemon(state=daemon.state, ready=False)
    wait_for(lambda: "--unmanage starts from the file" in refused.output(), "the refusal")
    assert "margayd: ready" not in refused.output()


@pytest.mark.parametrize("cause", ["expiry", "download"])
def test_a_stored_test_that_lapses_raises_an_alarm_and_does_not_stop_the_start(start_daemon, plain_origin, cause):
    daemon = start_daemon()
    rule, lists = {"action": "block", "names": [NAME]}, []
    if cause == "expiry":
        rule["expires"] = "2099-01-01"
    else:
        server = plain_origin(http(NAME.encode()))
        rule, lists = {"action": "block", "lists": ["a"]}, [{"name": "a", "url": f"http://{NAME}:{server.port}/"}]
        apply(daemon, edited(daemon, rules=[rule], lists=lists))
        daemon.control("refresh_list", name="a")
    apply(daemon, edited(daemon, rules=[rule], lists=lists, tests=[{"host": NAME, "expect": "block"}]))
    serial = daemon.control("config")["serial"]
    daemon.stop()
    if cause == "expiry":
        # As if it had been applied in 2001, with a rule that ended in 2002.
        stored = daemon.state / "control/configuration.json"
        record = json.loads(stored.read_text().replace("2099-01-01", "2002-01-01"))
        record["content"]["standing"]["tested"] = 1_000_000_000
        stored.write_text(json.dumps(record))
    else:
        next(daemon.state.glob("control/list-v1-*")).unlink()

    daemon = start_daemon(state=daemon.state)
    assert daemon.control("config")["serial"] == serial
    assert "alarm stored_test_failing: test 1 fails" in daemon.output()
    if cause == "download":
        daemon.wait_output("alarm stored_test_failing cleared")
