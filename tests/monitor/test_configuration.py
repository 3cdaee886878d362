"""Outputs and loops as settings: refusals, flags, sensitive changes, reverts, states and alarms."""

import os
import signal

import pytest

from lab.client import round_trip
from lab.managed import alarms, apply, edited
from lab.process import wait_for
from lab.rack import loop, mirror
from lab.roles import wait_restarted

# No machine has these ports, and documents with another host's address are only checked, or are switched off.
IDS = mirror("absent0", "ids", group="sensors", flow_bytes=1000)
IPS = {"name": "ips", "inside": "absent1", "outside": "absent2"}
CLOUD = {"name": "cloud", "kind": "vxlan", "address": "192.0.2.9:4789", "allow_plaintext": True}
STREAM = {"name": "zeek", "kind": "pcap_over_ip", "address": "192.0.2.9:57012"}
SPARE = mirror("absent3", "spare")
RULE = {"name": "web", "action": "inspect", "names": ["web.test"], "outputs": ["sensors"]}
BASE = {
    "management": {"ports": ["absent9"]},
    "outputs": [IDS, SPARE, CLOUD | {"enabled": False}],
    "loops": [IPS],
    "rules": [RULE],
}


def states(daemon):
    return {output["name"]: output["state"] for output in daemon.control("outputs")["outputs"]}


@pytest.mark.parametrize(
    ("settings", "field", "expected"),
    [
        ({"outputs": [IDS | {"port": "absent9"}]}, "outputs.0.port", "a management port, so it cannot be the mirror"),
        ({"loops": [IPS | {"outside": "absent0"}]}, "loops.0.outside", "the mirror port of output ids"),
        ({"bridge": {"pairs": [{"inside": "a", "outside": "absent1"}]}}, "loops.0.inside", "is a bridge port"),
        ({"outputs": [IDS, STREAM]}, "outputs.1.address", "set tls = true, or allow_plaintext = true"),
        ({"outputs": [IDS, STREAM | {"tls": True, "tls_ca": "ca.pem"}]}, "outputs.1.tls_ca", "stored:"),
        ({"outputs": [SPARE]}, "rules.0.outputs", '"sensors" is unknown'),
    ],
)
def test_a_bad_document_is_refused_with_its_field(shared_daemon, settings, field, expected):
    daemon = shared_daemon(BASE)
    reply = daemon.control("check", False, document=edited(daemon, **settings))
    assert (reply["code"], reply["field"], expected in reply["error"]) == ("invalid", field, True), reply


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"outputs": [IDS | {"enabled": False}]}, []),
        ({"outputs": [IDS | {"flow_bytes": 10, "port_map": [{"from": 443, "to": 80}]}]}, []),
        ({"outputs": [IDS | {"flow_bytes": 2000}]}, ["output ids gets more of each flow"]),
        ({"outputs": [IDS | {"port": "absent5"}]}, ["output ids sends plaintext out of the port absent5"]),
        ({"outputs": [IDS | {"hardware_address": "0200.5E10.0001"}]}, ["output ids is tied to another"]),
        ({"outputs": [IDS, CLOUD]}, ["output cloud sends plaintext to 192.0.2.9:4789", "output cloud waives TLS"]),
        (
            {"outputs": [IDS, SPARE | {"group": "sensors"}]},
            ['rule "web" may no longer keep its flows from the output spare', "sends plaintext to the output spare"],
        ),
        ({"rules": [RULE | {"outputs": ["ids"]}]}, []),
        ({"rules": []}, ['rule "web" may no longer keep its flows from the outputs pcap, capture, spare, ips']),
        ({"rules": [RULE | {"outputs": ["sensors", "cloud"]}]}, []),
        ({"loops": [IPS | {"hold_millis": 500}]}, []),
        ({"loops": [IPS | {"on_failure": "open"}]}, ["loop ips fails open"]),
        ({"loops": [IPS | {"inside": "absent5"}]}, ["loop ips sends plaintext out of the ports absent5 and absent2"]),
        ({"loops": []}, ["loop ips is turned off"]),
    ],
)
def test_a_change_is_judged(shared_daemon, settings, expected):
    daemon = shared_daemon(BASE)
    found = daemon.control("check", document=edited(daemon, **settings))["sensitive"]
    assert len(found) == len(expected) and all(part in text for part, text in zip(expected, found, strict=True)), found


def test_the_rules_that_name_an_output_are_listed_when_it_is_turned_on(start_daemon):
    daemon = start_daemon({"outputs": [SPARE | {"enabled": False}], "rules": [RULE | {"outputs": ["spare"]}]})
    assert daemon.control("check", document=edited(daemon, outputs=[SPARE]))["sensitive"] == [
        "output spare sends plaintext out of the port absent3",
        'rule "web" sends plaintext to the output spare',
    ]


CHECKED = {"name": "checked", "action": "inspect", "names": ["a.web.test"], "outputs": ["farm"]}
UNCHECKED = {"name": "unchecked", "action": "inspect", "names": [".web.test"], "outputs": []}
OTHER = {"name": "other", "action": "inspect", "names": ["other.test"]}


@pytest.mark.parametrize(
    ("rules", "skipping"),
    [
        ([CHECKED | {"outputs": []}, UNCHECKED], ["checked"]),
        ([CHECKED, UNCHECKED, OTHER | {"outputs": []}], ["other"]),
        ([CHECKED, UNCHECKED | {"names": [".web.test", "more.test"]}], ["unchecked"]),
        ([UNCHECKED, CHECKED], ["unchecked"]),
        ([CHECKED | {"enabled": False}, UNCHECKED], ["unchecked"]),
        ([CHECKED | {"outputs": ["twin"]}, UNCHECKED], []),
        ([CHECKED, UNCHECKED | {"name": "renamed"}, OTHER], []),
        ([OTHER | {"action": "bypass"}, CHECKED], []),
    ],
)
def test_a_rule_that_lets_more_flows_skip_an_ips_is_sensitive(shared_daemon, rules, skipping):
    twin = {"name": "twin", "inside": "absent3", "outside": "absent4"}
    daemon = shared_daemon({"loops": [it | {"group": "farm"} for it in (IPS, twin)], "rules": [CHECKED, UNCHECKED]})
    found = daemon.control("check", document=edited(daemon, rules=rules))["sensitive"]
    assert [text for text in found if "IPS" in text] == [
        f'rule "{rule}" lets more flows skip the IPS of loop {name}' for name in ("ips", "twin") for rule in skipping
    ]


def test_a_revert_says_that_a_rule_still_skips_an_ips(start_daemon):
    daemon = start_daemon({"loops": [IPS], "rules": [RULE | {"outputs": ["ips"]}]})
    skipping = edited(daemon, rules=[RULE | {"outputs": []}])
    assert apply(daemon, skipping, False)["code"] == "sensitive"
    apply(daemon, skipping, confirm_seconds=600, allow_sensitive=True)
    warnings = daemon.control("revert", serial=1)["warnings"]
    assert "the outputs that rule 1 had turned off stay off, so its flows may skip an IPS" in warnings


def test_a_revert_turns_no_output_or_loop_back_on(start_daemon):
    daemon = start_daemon(BASE | {"rules": [RULE | {"outputs": ["sensors", "spare"]}]})
    quiet = edited(daemon, outputs=[IDS | {"enabled": False}, SPARE], loops=None, rules=[RULE])
    apply(daemon, quiet, confirm_seconds=600, allow_sensitive=True)
    warnings = daemon.control("revert", serial=1)["warnings"]
    assert {"output ids stays off", "loop ips stays off, so flows do not cross its IPS"} <= set(warnings)
    assert daemon.control("config")["document"]["rules"][0]["outputs"] == ["ids"]
    assert [name for name, state in states(daemon).items() if state == "off"] == ["ids", "cloud", "ips"]


def test_missing_ports_are_alarms_that_outlast_control_and_end_with_their_cause(start_daemon, tls_origin):
    daemon = start_daemon({"outputs": [IDS], "loops": [IPS | {"on_failure": "open"}]})

    def wait_alarms():
        daemon.wait_until(lambda: {"output_down", "ips_down"} <= alarms(daemon).keys(), "both alarms")

    wait_alarms()
    assert states(daemon) == {"pcap": "up", "ids": "down", "ips": "down"}
    assert "output ids: " in alarms(daemon)["output_down"] and "absent0" in alarms(daemon)["output_down"]
    assert "ips_skipped" in round_trip(daemon, tls_origin()).event().notes
    for name, why in [("ids", "absent0"), ("sensors", "members: ids"), ("other", "no output or loop is named")]:
        assert why in daemon.control("test_output", False, name=name)["error"]

    (pid,) = daemon.pids("control")
    os.kill(pid, signal.SIGKILL)
    wait_restarted(daemon, "control", pid)
    wait_alarms()

    daemon.reload({"outputs": [IDS | {"enabled": False}], "loops": []})
    assert not {"output_down", "ips_down"} & alarms(daemon).keys()
    assert states(daemon) == {"pcap": "up", "ids": "off"}
    assert daemon.control("test_output", False, name="ids")["error"] == "ids is switched off"


def test_the_flags_make_an_output_and_a_loop_that_carry_a_test_flow(open_rack):
    rack = open_rack()
    sensor, wire = rack.sensor(), rack.plain_wire()
    daemon = rack.start(flags=["--mirror-port", "mon0", "--inline-loop", "in0,out0"])
    document = daemon.control("config")["document"]
    assert mirror().items() <= document["outputs"][0].items() and loop().items() <= document["loops"][0].items()
    wait_for(lambda: rack.output("loop")["round_trip_micros"], "a heartbeat")
    sensor.wait_bytes(f"GET /{daemon.control('test_output', name='mirror')['marker']} ".encode())
    assert daemon.control("test_output", name="loop")["marker"].startswith("margay-test-")

    wire.stop()
    rack.wait_state("loop", "down")
    assert alarms(daemon)["ips_down"].startswith("loop loop: ")
    assert not daemon.control("test_output", False, name="loop")["ok"]
    wire.start()
    rack.wait_state("loop", "up")
    assert "ips_down" not in alarms(daemon)


def test_the_outputs_folder_takes_a_bounded_number_of_names(start_daemon):
    daemon = start_daemon({"mirror": {"pcap": "output:0"}})
    for name in [*map(str, range(1, 63)), "0.000001"]:
        (daemon.state / "outputs" / name).touch()

    def move(name):
        return apply(daemon, edited(daemon, mirror={"pcap": f"output:{name}"}), False, allow_sensitive=True)

    assert move("last")["ok"]
    assert "limit of 64 names" in move("more")["error"]
    assert not (daemon.state / "outputs/more").exists()
    assert move("0")["ok"]
