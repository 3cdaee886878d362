"""The appliance runs the cluster's agent in the dataplane's stack, and its own network code leaves that alone."""

import contextlib
import socket

from lab.appliance import Appliance, Site
from lab.network import IPV4
from lab.process import wait_for
from margay_mgmt.system.agent import Agent

SHARED = "10.77.1.100"
PORTS = [
    {"name": "eth1", "addresses": [f"{IPV4.box}/24"], "clients": True},
    {"name": "eth2", "addresses": [f"{IPV4.box_uplink}/24"]},
]
# The client's machine stands in for the other node.
PAIR = {"mode": "vrrp", "peers": [IPV4.client], "vrrp": {"interface": "eth1", "addresses": [SHARED]}}
COUNT_RETURNS = f"""table ip seen {{ chain input {{
    type filter hook prerouting priority 0; ip daddr {IPV4.origin} ip ttl 2 counter drop; }}; }}"""
# An acknowledgement from port 40000 to 443, of no connection.
STRAY = bytes.fromhex("9c40 01bb 00000001 00000001 5010 ffff 0000 0000")


def test_a_pair_member_keeps_its_address_passes_strays_on_and_clears_up(cleanup, tmp_path_factory, root):
    site = Site(cleanup(contextlib.ExitStack()))
    box = cleanup(Appliance(tmp_path_factory.mktemp("box"), site))
    daemon = cleanup(box.daemon({"transparent": {"listen": ["[::]:3129"]}}, root.cert_file)).wait_ready()
    agent, address = Agent(box.run_folder / "cluster.sock"), f"{SHARED}/32"
    box.change({"management": {"dhcp": False, "addresses": ["10.77.0.10/24"]}, "traffic": {"ports": PORTS}})
    box.wait_redirecting()
    site.nft("client", COUNT_RETURNS)

    def is_passed_on():
        before = site.run("client", "nft", "list", "table", "ip", "seen")
        with site.inside("client"), socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP) as raw:
            raw.sendto(STRAY, (IPV4.origin, 0))
        return site.run("client", "nft", "list", "table", "ip", "seen") != before

    assert not is_passed_on()
    box.change({"cluster": PAIR})
    try:
        wait_for(lambda: address in box.ports()["eth1"]["addresses"], "the shared address")
        wait_for(lambda: agent.ask("cluster_status")["state"] == "serving", "the self-test")
        box.change({"hostname": "renamed"})
        assert address in box.ports()["eth1"]["addresses"]
        wait_for(is_passed_on, "a stray to be passed on")
        daemon.stop()
        wait_for(is_passed_on, "a stray to be passed on while nothing listens")
    finally:
        box.change({"cluster": {"mode": "off"}})
    assert address not in box.ports()["eth1"]["addresses"]
    assert "margay_cluster" not in box.run("nft", "list", "tables", inside=True)
