"""The system settings' validation and storage, on a scratch tree whose network is left alone."""

import json
import time

import pytest

from lab.process import run
from margay_system.network import Network, lease
from margay_system.network.freebsd import parse_links
from margay_system.network.model import DHCP_HOOK, Changes, Link
from margay_system.network.plan import Layout, changes, traffic_layout
from margay_system.settings import SettingsError, validate

LAN = {"name": "eth1", "addresses": ["10.0.1.1/24"]}


def static(*addresses, **more):
    return {"management": {"dhcp": False, "addresses": list(addresses), **more}}


def traffic(*ports, **more):
    return {"traffic": {"ports": list(ports), **more}}


def route(to, via):
    return [{"to": to, "via": via}]


@pytest.fixture
def notices():
    return []


@pytest.fixture
def network(tmp_path, notices):
    return Network(tmp_path, lambda *notice: notices.append(notice))


def code_of(call, *arguments):
    with pytest.raises(SettingsError) as refused:
        call(*arguments)
    return refused.value.code


@pytest.mark.parametrize(
    ("document", "field", "words"),
    [
        ([], None, "must be an object"),
        ({"format": 2, "novelty": 1}, "format", "format 1 only"),
        ({"format": True}, "format", "whole number"),
        ({"host_name": "a"}, "host_name", "is not a setting"),
        ({"hostname": 'a";\nscript "x'}, "hostname", "not a name"),
        ({"hostname": "a." * 40 + "a"}, "hostname", "63"),
        ({"management": {"dhcp": "no"}}, "management.dhcp", "true or false"),
        ({"management": {"port": "eth0 up"}}, "management.port", "name of a port"),
        (static(), "management.addresses", "needs an address"),
        (static("10.0.0.1"), "management.addresses.0", "prefix length"),
        (static("10.0.0.255/24"), "management.addresses.0", "broadcast"),
        (static("127.0.0.2/8"), "management.addresses.0", "cannot be"),
        (static("fd00::1%a\nb/64"), "management.addresses.0", "is not an address"),
        (static("192.0.0.6/24"), "management.addresses.0", "private link"),
        (static("10.0.0.1/24", "10.0.0.1/16"), "management.addresses.1", "twice"),
        (static("10.0.0.1/24", routes=route("0.0.0.0/0", "10.0.1.1")), "management.routes.0.via", "not in a network"),
        (static("10.0.0.1/24", routes=route("::/0", "10.0.0.2")), "management.routes.0.via", "IPv6"),
        ({"dns": {"servers": [f"10.0.0.{n}" for n in range(1, 5)]}}, "dns.servers", "at most 3"),
        ({"time": {"servers": ["10.0.0.256"]}}, "time.servers.0", "not an IP address"),
        ({"time": {"servers": ["a\nallow all"]}}, "time.servers.0", "not a name"),
        (traffic({"name": "eth1", "vlan": 4095}), "traffic.ports.0.vlan", "1 to 4094"),
        (traffic({"name": "enx0123456789ab", "vlan": 1}), "traffic.ports.0.vlan", "too long"),
        (traffic(LAN, {"name": "eth1"}), "traffic.ports.1.name", "twice"),
        (traffic(LAN, {"name": "eth2", "addresses": ["10.0.0.1/16"]}), "traffic.ports.1.addresses.0", "overlaps"),
        (traffic(LAN) | {"management": {"port": "eth1"}}, "traffic.ports.0.name", "management port"),
        (traffic(LAN, routes=route("10.1.0.1/16", "10.0.1.2")), "traffic.routes.0.to", "not a network"),
        (traffic(LAN, routes=route("0.0.0.0/0", "10.0.1.1")), "traffic.routes.0.via", "own address"),
        (traffic(intercept_ports=[443, "90-80"]), "traffic.intercept_ports.1", "range"),
    ],
)
def test_a_bad_setting_is_named(document, field, words):
    with pytest.raises(SettingsError) as refused:
        validate(document)
    assert (refused.value.code, refused.value.field) == ("invalid", field)
    assert words in refused.value.error


def test_values_as_people_type_them_are_tidied():
    typed = (
        static(" 10.0.0.1/255.255.255.0 ", "FD00:0::1/64") | traffic(intercept_ports=["443 "]) | {"hostname": "A.B."}
    )
    clean = static("10.0.0.1/24", "fd00::1/64") | traffic(intercept_ports=[443]) | {"hostname": "a.b"}
    assert validate(typed) == validate(clean) == validate(validate(clean))


def test_a_change_waits_for_its_confirmation(network, notices):
    assert network.apply_settings({"hostname": "one"}, 0, 600)["pending"]["deadline"] > time.time() + 500
    assert code_of(network.apply_settings, {}, 1) == "pending"
    assert code_of(network.confirm_settings, 0) == "not_pending"
    assert network.confirm_settings(1)["pending"] is None
    assert code_of(network.apply_settings, {}, 0) == "stale"
    assert code_of(network.apply_settings, {}, 1, "soon") == "invalid"
    network.start()
    assert (network.hostname(), notices) == ("one", [])

    network.apply_settings({"hostname": "two"}, 1, 1)
    time.sleep(1)
    assert code_of(network.confirm_settings, 2) == "not_pending"
    network.start()
    assert (network.hostname(), network.settings()["serial"]) == ("one", 3)
    assert [kind for kind, _ in notices] == ["network_reverted"]


def test_a_change_that_cannot_be_stored_is_not_made(network, tmp_path):
    (tmp_path / "cfg").touch()
    assert code_of(network.apply_settings, {"hostname": "one"}, 0) == "not_stored"
    assert network.hostname() == "margay"


@pytest.mark.parametrize("content", [b"", b'{"hostname": "tw', b"\xff\0\1", b'{"format": 2}', b"[" * 100_000], ids=len)
def test_an_unreadable_file_gives_way_to_the_last_good_one_and_is_kept(network, notices, tmp_path, content):
    network.apply_settings({"hostname": "one"}, 0)
    (tmp_path / "cfg/system.json").write_bytes(content)
    network.start()
    assert network.hostname() == "one"
    assert notices[0][0] == "settings_damaged" and "last good copy" in notices[0][1]
    (tmp_path / "cfg/system-format1.json").unlink()
    assert network.hostname() == "margay"
    network.apply_settings({"hostname": "two"}, network.settings()["serial"])
    assert (tmp_path / "cfg/system-unreadable.json").read_bytes() == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_an_editor_is_read(network, tmp_path, encoding):
    (tmp_path / "cfg").mkdir()
    (tmp_path / "cfg/system.json").write_text(json.dumps({"hostname": "one"}, indent=1), encoding, newline="\r\n")
    assert network.hostname() == "one"


def test_a_vlan_is_made_and_removed_while_other_interfaces_are_left_alone():
    links = {name: Link("", True, "." not in name, ["10.9.0.1/24"], []) for name in ("eth1", "eth1.10", "eth2")}
    wanted = traffic_layout(validate(traffic(LAN | {"vlan": 20}))["traffic"], ["eth1"])
    assert changes(Layout({"eth1.10": [], "eth2": []}, []), wanted, links, claimed=["eth2"]) == Changes(
        old_addresses=[("eth1.10", "10.9.0.1/24")],
        old_vlans=["eth1.10"],
        new_vlans=["eth1.20"],
        addresses={"eth1.20": ["10.0.1.1/24"]},
    )


def test_only_the_valid_parts_of_a_dhclient_lease_are_used(tmp_path):
    (hook := tmp_path / "hook").symlink_to(DHCP_HOOK)
    offer = {"new_ip_address": "10.0.0.5", "new_subnet_mask": "255.255.0.0", "new_routers": "10.0.0.1 10.0.0.2"}
    offer |= {"new_domain_name_servers": "0.0.0.0 10.0.0.53", "new_domain_search": "a.test. $(b)\n"}
    run(hook, env={"interface": "igb0", "reason": "BOUND"} | offer)
    assert lease.read(tmp_path, "igb0") == (["10.0.0.5/16"], ["10.0.0.1"], ["10.0.0.53"], ["a.test"], [])
    run(hook, env={"interface": "igb0", "reason": "EXPIRE"})
    assert lease.read(tmp_path, "igb0") == lease.NONE


def test_ifconfig_is_read():
    listing = (
        "igb0: flags=8843<UP,RUNNING> metric 0 mtu 1500\n\tether 02:00:00:00:00:01\n"
        "\tinet 10.0.0.5/24 broadcast 10.0.0.255\n\tinet6 fe80::1%igb0/64 scopeid 0x1\n"
        "\tinet6 fd00::5/64 autoconf\n\tstatus: active\n"
        "igb1.10: flags=8843<UP> metric 0 mtu 1500\n\tether 02:00:00:00:00:02\n\tgroups: vlan\n\tstatus: no carrier\n"
    )
    assert parse_links(listing) == {
        "igb0": Link("02:00:00:00:00:01", True, True, ["10.0.0.5/24", "fd00::5/64"], ["fd00::5/64"]),
        "igb1.10": Link("02:00:00:00:00:02", False, False, [], []),
    }
