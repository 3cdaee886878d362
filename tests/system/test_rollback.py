"""An older margayd finds a configuration that it can read."""

import json
import socket

import pytest

from lab.ca import active_id, ca, generate, stages
from lab.daemon import NAME
from lab.managed import alarms, apply, edited, upload
from lab.process import free_port
from margay_system.keeping import keep_configuration

STORED = ("configuration.json", "configuration-previous.json")


def output(name):
    return {"name": name, "kind": "pcap_over_ip", "listen": f"127.0.0.1:{free_port()}", "allow_plaintext": True}


def rewrite(daemon, change, names=STORED):
    """As a later release would have."""
    for name in names:
        record = json.loads((path := daemon.state / "control" / name).read_text())
        change(record["content"]["document"])
        path.write_text(json.dumps(record))


def test_it_returns_to_the_kept_one_without_old_plaintext_or_an_old_ca(box, agent, start_daemon):
    daemon = start_daemon({"outputs": [output("same"), output("paused"), output("off")]}, state=box.paths.state)
    assert box.install(box.bundle())["ok"]
    # Between the installation and the reboot.
    blocked = upload(daemon, NAME.encode())
    policy = {"lists": [{"name": "a", "file": blocked}], "rules": [{"action": "block", "lists": ["a"]}]}
    apply(daemon, kept := edited(daemon, **policy))
    apply(daemon, kept | {"workers": 1}, confirm_seconds=600)
    agent.stop()
    daemon.control("confirm", serial=2)

    for workers in (2, 1):
        later = edited(daemon, lists=None, rules=None, mirror=None, outputs=kept["outputs"][:2], workers=workers)
        apply(daemon, later, allow_sensitive=True)
    assert daemon.control("drop_file", False, reference=blocked)["code"] == "in_use"
    old, new = active_id(daemon), generate(daemon)
    ca(daemon, "activate", id=new)
    ca(daemon, "retire", id=old)
    daemon.stop()
    rewrite(daemon, lambda document: document["outputs"][1].update(paused_until=2_000_000_000))

    daemon = start_daemon(state=daemon.state)
    config = daemon.control("config")
    assert (config["serial"], config["document"]["workers"], config["document"]["mirror"]) == (5, 2, {})
    assert [table.get("enabled", True) for table in config["document"]["outputs"]] == [True, False, False]
    assert daemon.control("explain", host=NAME)["action"] == "block"
    assert "every change since the last upgrade is undone" in alarms(daemon)["config_reverted"]
    assert stages(daemon) == {old: "retired", new: "active"}


@pytest.mark.parametrize(("unreadable", "workers"), [((), 3), (STORED[:1], 2), (STORED, 1)])
def test_the_latest_that_it_understands_wins(box, start_daemon, unreadable, workers):
    daemon = start_daemon(state=box.paths.state)
    apply(daemon, edited(daemon, workers=1))
    keep_configuration(box.paths)
    for count in (2, 3):
        apply(daemon, edited(daemon, workers=count))
    daemon.stop()
    rewrite(daemon, lambda document: document.update(novelty=True), unreadable)
    assert start_daemon(state=daemon.state).control("config")["document"]["workers"] == workers


def test_a_box_that_was_never_configured_returns_to_none(box, start_daemon):
    daemon = start_daemon(state=box.paths.state)
    keep_configuration(box.paths)
    apply(daemon, edited(daemon))
    daemon.stop()
    rewrite(daemon, lambda document: document.update(format=2))
    assert start_daemon(state=daemon.state).control("config")["document"] == {"format": 1}


def test_a_taken_port_does_not_revive_the_kept_one(box, start_daemon, cleanup):
    daemon, port = start_daemon(state=box.paths.state), free_port()
    apply(daemon, edited(daemon))
    keep_configuration(box.paths)
    for _ in range(2):
        apply(daemon, edited(daemon, proxy={"listen": [f"127.0.0.1:{port}"]}))
    daemon.stop()
    cleanup(socket.create_server(("127.0.0.1", port)))
    start_daemon(state=daemon.state, ready=False).wait_output("--unmanage starts from the file")
