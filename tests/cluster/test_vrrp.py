"""A pair with keepalived, whose shared address is the router's gateway. Each test leaves the first node its master."""

import os
import signal

import pytest

from lab.daemon import merge
from lab.process import wait_for
from lab.scale_out import INSIDE, SERVICE, VRRP, Downloads, Site, address

SHARED = [address(version, INSIDE, 10) for version in (4, 6)]


def settings(node):
    peers = VRRP["peers"] + [address(6, INSIDE, number) for number in (11, 12)]
    vrrp = {"priority": 60 - 10 * node.number, "addresses": SHARED}
    return merge(VRRP, {"vrrp": vrrp, "peers": peers, "service_addresses": [SERVICE], "self_test_seconds": 1})


def holds(site, node):
    listed = site.network.run(node.name, "ip", "address", "show", "dev", "lan0")
    return [f" {shared}/" in listed for shared in SHARED]


def wait_master(site, master):
    wanted = [[node is master] * len(SHARED) for node in site.nodes]
    wait_for(lambda: [holds(site, node) for node in site.nodes] == wanted, f"{master.name} alone to have the addresses")


@pytest.fixture(scope="module")
def running(tmp_path_factory, root):
    with Site(tmp_path_factory.mktemp("vrrp"), root, 2, settings) as site:
        site.network.ip("router", *(f"route add default via {shared}" for shared in SHARED))
        yield site


@pytest.fixture
def site(running):
    for node in running.nodes:
        node.wait_state("serving")
    wait_master(running, running.nodes[0])
    return running


def test_draining_moves_the_address_and_cuts_no_download(site):
    first, second = site.nodes
    assert [node.ask()["sessions"][0]["state"] for node in site.nodes] == ["master", "backup"]
    downloads = Downloads(site)
    ways = ({}, {"version": 6}, {"proxy": SERVICE})
    for options in ways:
        downloads.start([first], each=1, **options)
    first.ask("cluster_drain")
    wait_master(site, second)
    for options in ways:
        downloads.start([second], each=1, **options)
    downloads.advance()
    first.ask("cluster_rejoin")
    wait_master(site, first)
    downloads.advance()
    downloads.finish()


def test_a_failing_node_has_the_address_only_if_both_fail(site):
    first, second = site.nodes
    with first.failing_self_test():
        wait_master(site, second)
        with second.failing_self_test():
            wait_master(site, first)
            assert site.owners(1) == {first}


def test_a_killed_agent_gives_the_address_up(site):
    first, second = site.nodes
    os.kill(first.agent.pid, signal.SIGKILL)
    wait_master(site, second)
    first.start_agent()


def test_the_backup_takes_over_from_a_master_that_loses_power(site):
    first, second = site.nodes
    with first.without_power():
        assert site.seconds_until_new_flows_work(2) < 3
        assert site.owners(1) == site.owners(1, version=6) == {second}
        flow = site.flow()
    first.wait_state("serving")
    wait_master(site, first)
    assert flow.echoes()
    assert site.owners(1) == {first}
