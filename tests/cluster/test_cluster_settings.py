"""The cluster's settings, and the commands that they become on FreeBSD, where stand-ins take them."""

import os

import pytest

from lab.daemon import merge
from lab.freebsd_host import Host
from lab.scale_out import BGP, VRRP
from margay_system.cluster import freebsd
from margay_system.cluster.carp import Carp
from margay_system.cluster.model import Hop, Rank
from margay_system.paths import Paths
from margay_system.settings import SettingsError, cluster, validate
from margay_system.settings.document import check_cluster
from margay_system.settings.store import Revision, Store

TRAFFIC = {"ports": [{"name": "lan0", "addresses": ["10.78.2.11/24"]}]}
ROUTER = {"address": "10.78.2.1", "as": 65000}


@pytest.mark.parametrize(
    ("base", "changes", "field"),
    [
        (BGP, {"bgp": {"router_id": None}}, "bgp.router_id"),
        (BGP, {"bgp": {"router_id": "fd78::1"}}, "bgp.router_id"),
        (BGP, {"bgp": {"prefixes": []}}, "bgp.prefixes"),
        (BGP, {"bgp": {"prefixes": ["::/0"]}}, "bgp.neighbors"),
        (BGP, {"bgp": {"neighbors": [ROUTER, ROUTER | {"as": 1}]}}, "bgp.neighbors.1.address"),
        (BGP, {"bgp": {"neighbors": [ROUTER | {"address": "10.9.9.9"}]}}, "bgp.neighbors.0.address"),
        (BGP, {"bgp": {"neighbors": [ROUTER | {"password": 'x"; multihop; #'}]}}, "bgp.neighbors.0.password"),
        (BGP, {"bgp": {"neighbors": [ROUTER | {"password": "x\n"}]}}, "bgp.neighbors.0.password"),
        (BGP, {"peers": ["fe80::1"]}, "peers.0"),
        (BGP, {"peers": [], "service_addresses": ["10.78.2.11"]}, "service_addresses.0"),
        (VRRP, {"vrrp": {"interface": "lan0\nnotify x"}}, "vrrp.interface"),
        (VRRP, {"vrrp": {"interface": "lan1"}}, "vrrp.interface"),
        (VRRP, {"vrrp": {"addresses": ["10.78.2.10/24"]}}, "vrrp.addresses.0"),
        (VRRP, {"vrrp": {"priority": 100}}, "vrrp.priority"),
        (VRRP, {"peers": ["10.78.2.10"]}, "peers.0"),
    ],
)
def test_a_wrong_setting_is_named(base, changes, field):
    check_cluster(validate({"traffic": TRAFFIC, "cluster": base}))
    with pytest.raises(SettingsError) as refusal:
        check_cluster(validate({"traffic": TRAFFIC, "cluster": merge(base, changes)}))
    assert refusal.value.field == f"cluster.{field}"


def test_damaged_cluster_settings_cost_no_other(tmp_path):
    paths = Paths(tmp_path)
    Store(paths).keep(Revision(validate({"hostname": "kept", "cluster": BGP}), 1))
    assert Store(paths).in_force().settings["cluster"]["mode"] == "bgp"
    paths.cluster_settings.write_text("{")
    revision = Store(paths).in_force()
    assert (revision.settings["hostname"], revision.settings["cluster"]["mode"]) == ("kept", "off")
    assert "cluster.json cannot be used" in revision.damage


def test_carp_raises_its_skew_as_the_rank_falls(tmp_path, monkeypatch):
    host = Host(tmp_path)
    host.double("sysctl")
    host.double("ifconfig", r"printf '\tcarp: BACKUP vhid 7 advbase 1\n\tcarp: MASTER vhid 78 advbase 1 advskew 30\n'")
    monkeypatch.setitem(os.environ, "PATH", str(host.bin))
    carp = Carp(cluster.read(VRRP, ""))
    for rank in (Rank.FAILING, Rank.SERVING, Rank.SERVING, Rank.DRAINING):
        carp.announce(rank)
    assert host.calls("ifconfig") == [
        "ifconfig lan0 inet 10.78.2.10/32 vhid 78 advskew 190 alias",
        "ifconfig lan0 vhid 78 advskew 30",
        "ifconfig lan0 vhid 78 advskew 110",
    ]
    assert carp.sessions() == [{"neighbor": "10.78.2.10", "state": "master"}]


@pytest.mark.parametrize("peers", [1, 2, cluster.MAX_PEERS])
def test_the_ipfw_rules_take_a_segment_round_all_nodes_and_no_further(peers):
    rules = [line.split()[4:] for line in freebsd.listing({4: Hop("10.78.2.12", peers)}, []).splitlines()[1:-1]]

    def leaves_with(dscp):
        for action, operand, *match in rules:
            if "uid" in match:
                continue
            if "dscp" in match and (str(dscp) in match[match.index("dscp") + 1].split(",")) == ("not" in match):
                continue
            if action != "setdscp":
                return dscp if action == "fwd" else None
            dscp = int(operand)

    dscp, hops = 0, 0
    while (dscp := leaves_with(dscp)) is not None and hops < 100:
        hops += 1
    assert hops == peers + 1
