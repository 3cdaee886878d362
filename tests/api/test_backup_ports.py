"""Restoring onto a box whose ports have other names. Each daemon has a network namespace with two ports."""

import json
from urllib.parse import quote

import pytest

from lab.api import Api
from lab.resources import commit, ok, refusal
from lab.scratch_box import ScratchBox
from margay_mgmt.access.service import setup_code

PASSPHRASE = "twelve characters or more"
WITH_PASSPHRASE = {"X-Margay-Passphrase": quote(PASSPHRASE)}
PLUG_IN = 'ip link set lo up; ip link add "$0"1 up type veth peer name "$0"2; ip link set "$0"2 up; exec "$@"'
MAP = {"igb1": "eth2", "igb2": "eth1"}


@pytest.fixture
def start_box(cleanup, postgres, start_daemon, tmp_path):
    def start(driver, is_appliance=True):
        socket = None
        if is_appliance:
            box = ScratchBox(tmp_path / driver)
            cleanup(box.serve())
            socket = box.paths.socket
        daemon = start_daemon({"mirror": {"pcap": None}}, prefix=["unshare", "--net", "sh", "-ec", PLUG_IN, driver])
        return Api(daemon, cleanup(postgres.database()), socket)

    return start


@pytest.fixture
def saved(start_box):
    admin = start_box("igb").admin
    traffic = {"ports": [{"name": "igb1", "addresses": ["10.0.1.1/24"], "clients": True}]}
    serial = ok(admin.get("/system/settings"))["serial"]
    ok(admin.put("/system/settings", json={"settings": {"hostname": "old", "traffic": traffic}, "base_serial": serial}))
    output = {"name": "ids", "port": "igb2", "enabled": False, "hardware_address": "02:00:5e:10:00:01"}
    commit(admin, {"outputs": [output], "management": {"ports": ["eth1"]}})
    made = ok(admin.post("/backups", json={"passphrase": PASSPHRASE}))
    return ok(admin.get(f"/backups/{made['name']}")).content


def test_a_new_appliance_asks_for_a_map_and_then_follows_it(start_box, saved):
    new = start_box("eth")
    headers = WITH_PASSPHRASE | {"X-Margay-Setup-Code": setup_code(new.ctx)}

    def restore(**query):
        return new.anonymous.post("/setup/restore", content=saved, headers=headers, params=query)

    asking = restore()
    assert refusal(asking) == (409, "ports_differ")
    assert asking.json()["backup_ports"] == [
        {"name": "igb1", "use": "a traffic port that faces the clients"},
        {"name": "igb2", "use": "the mirror port of the output ids"},
    ]
    assert sorted(port["name"] for port in asking.json()["box_ports"]) == ["eth1", "eth2"]
    for bad in ("eth1", "[]", '{"igb1": "eth9"}', '{"igb9": "eth1"}', '{"igb1": "eth1", "igb2": "eth1"}'):
        reply = restore(port_map=bad)
        assert (*refusal(reply), reply.json()["errors"][0]["field"]) == (422, "invalid", "port_map"), bad

    ok(restore(port_map=json.dumps(MAP)))
    document = new.daemon.control("config")["document"]
    (output,) = document["outputs"]
    assert (output["port"], output.get("hardware_address")) == ("eth1", None)
    assert not document.get("management", {}).get("ports")
    settings = ok(new.as_role("operator").get("/system/settings"))["settings"]
    assert settings["hostname"] == "margay"
    assert settings["traffic"]["ports"] == [
        {"name": "eth2", "vlan": None, "addresses": ["10.0.1.1/24"], "clients": True}
    ]


def test_a_restore_that_fails_leaves_the_addresses_as_they_were(start_box):
    api = start_box("eth")
    admin = api.admin

    def set_ports(*ports):
        serial = ok(admin.get("/system/settings"))["serial"]
        ok(admin.put("/system/settings", json={"settings": {"traffic": {"ports": ports}}, "base_serial": serial}))

    set_ports({"name": "eth1", "addresses": ["10.0.1.1/24"]})
    commit(admin, {"management": {"clients": ["127.0.0.1/32"]}})
    made = ok(admin.post("/backups", json={"passphrase": PASSPHRASE}))
    set_ports()
    commit(admin, {"management": {"clients": ["127.0.0.0/8"]}})
    elsewhere = api.client("127.0.0.2", headers=admin.headers)
    reply = elsewhere.post(f"/backups/{made['name']}/restore", json={"passphrase": PASSPHRASE, "port_map": {}})
    assert refusal(reply) == (422, "locks_out")
    assert ok(admin.get("/system/settings"))["settings"]["traffic"]["ports"] == []


def test_another_box_warns_of_what_it_lacks(start_box, saved):
    admin = start_box("eth", is_appliance=False).admin
    warnings = ok(admin.post("/backups/restore", content=saved, headers=WITH_PASSPHRASE))["warnings"]
    assert "the backup uses the port igb2, which this box lacks" in warnings
    assert "the traffic ports' addresses are left out, because this box is not an appliance" in warnings
