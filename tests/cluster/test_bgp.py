"""Three nodes behind a BIRD router that spreads flows by ECMP. Each test leaves all three serving."""

import contextlib
import os
import signal

import pytest

from lab.daemon import merge
from lab.process import wait_for
from lab.scale_out import BGP, CLIENTS, INSIDE, SERVICE, Downloads, Site, address, listing

PASSWORD = "a # tricky; {one}"
# The guide's router has IPv4 and another AS. IPv6 is within one AS, and has a password.
ROUTER = listing("router.conf") + "protocol kernel { ipv6 { export all; }; merge paths on; }\n"
for number in (11, 12, 13):
    ROUTER += f"""protocol bgp {{ local as 65010; neighbor {address(6, INSIDE, number)} as 65010; direct; bfd on;
        password "{PASSWORD}"; error wait time 1, 10; ipv6 {{ import all; export none; }}; }}\n"""


def settings(node):
    neighbor = {"address": address(6, INSIDE, 1), "as": 65010, "password": PASSWORD}
    bgp = {"router_id": node.address, "neighbors": [*BGP["bgp"]["neighbors"], neighbor]}
    bgp["prefixes"] = [*BGP["bgp"]["prefixes"], "::/0"]
    peers = BGP["peers"] + [address(6, INSIDE, number) for number in (11, 12, 13)]
    return merge(BGP, {"bgp": bgp, "peers": peers, "service_addresses": [SERVICE], "self_test_seconds": 1})


@pytest.fixture(scope="module")
def running(tmp_path_factory, root):
    with Site(tmp_path_factory.mktemp("bgp"), root, 3, settings) as site:
        site.start_router(ROUTER)
        yield site


@pytest.fixture
def site(running):
    for node in running.nodes:
        node.wait_state("serving")
        wait_for(lambda node=node: all(peer["reachable"] for peer in node.ask()["peers"]), "the peers")
    running.wait_routed_to(running.nodes)
    return running


def test_all_nodes_decrypt_their_share(site):
    for options in ({}, {"version": 6}, {"proxy": SERVICE}):
        for flow in site.flows_on(site.nodes, each=1, **options):
            assert flow.echoes()
            flow.finish()
            # A self-test's flow, on loopback, may have had the same port.
            source = {"source.ip": address(options.get("version", 4), CLIENTS, 2), "source.port": flow.port}
            assert flow.owner.daemon.wait_event(source).action == "inspect"
    status = site.nodes[0].ask()
    assert [session["state"] for session in status["sessions"]] == ["established"] * 2
    assert [peer["address"] for peer in status["peers"]] == ["10.78.2.12", "10.78.2.13", "fd78:2::12", "fd78:2::13"]


def test_draining_and_rejoining_cuts_no_download(site):
    leaving, *staying = site.nodes
    downloads = Downloads(site)
    downloads.start(site.nodes)
    downloads.start(site.nodes, version=6, each=1)
    downloads.start(site.nodes, proxy=SERVICE, each=1)

    assert leaving.ask("cluster_drain")["state"] == "draining"
    site.wait_routed_to(staying)
    downloads.advance()
    for family in ("ip", "ip6"):
        wait_for(lambda family=family: sum(node.passed_on(family) for node in staying), "a segment to be passed on")
    assert site.owners(15) <= set(staying)
    downloads.start(staying)
    status = leaving.ask()
    assert (status["state"], status["healthy"]) == ("draining", True)
    assert status["open_flows"] >= 4

    assert leaving.ask("cluster_rejoin")["state"] == "serving"
    site.wait_routed_to(site.nodes)
    downloads.advance()
    downloads.finish()


def test_a_node_that_loses_power_loses_only_its_own_flows(site):
    first, victim, third = site.nodes
    flows = site.flows_on(site.nodes, each=3) + site.flows_on(site.nodes, each=1, version=6)
    with victim.without_power():
        assert site.seconds_until_new_flows_work(15) < 3
        assert site.routed_to() == {first, third}
        for flow in flows:
            if flow.owner is victim:
                with pytest.raises(ConnectionError):
                    flow.echoes()
            else:
                assert flow.echoes()
    site.wait_routed_to(site.nodes)
    for flow in flows:
        if flow.owner is not victim:
            assert flow.echoes()
            flow.finish()


def test_a_node_whose_daemon_is_killed_steps_back_and_still_passes_segments_on(site):
    first, victim, third = site.nodes
    flows = [flow for flow in site.flows_on(site.nodes, each=3) if flow.owner is not victim]
    os.killpg(victim.daemon.pid, signal.SIGKILL)
    assert site.seconds_until_new_flows_work(15) < 3
    # A self-test may fail first, in other words.
    wait_for(lambda: "margayd does not answer" in victim.wait_state("failing")["detail"], "the daemon to be missed")
    # The third node's segments now reach it by way of the first and the victim.
    third.ask("cluster_drain")
    site.wait_routed_to([first])
    for flow in flows:
        assert flow.echoes()
        flow.finish()
    third.ask("cluster_rejoin")
    victim.start_daemon()


def test_a_fault_that_all_share_leaves_all_in_use(site):
    with contextlib.ExitStack() as faults:
        for index, node in enumerate(site.nodes):
            faults.enter_context(node.failing_self_test())
            assert "test" in node.wait_state("failing")["detail"]
            site.wait_routed_to(site.nodes[index + 1 :] or site.nodes)
        for flow in site.flows_on(site.nodes, each=1):
            assert flow.echoes()
            flow.finish()


def test_a_drained_node_is_preferred_to_failing_ones(site):
    drained, *others = site.nodes
    drained.ask("cluster_drain")
    for node in others:
        site.network.ip("origin", f"link set {node.name} down")
        assert "wan0 has no link" in node.wait_state("failing")["detail"]
    site.wait_routed_to([drained])
    assert site.owners(3) == {drained}
    for node in others:
        site.network.ip("origin", f"link set {node.name} up")
    drained.ask("cluster_rejoin")


def test_a_killed_agent_leaves_its_node_least_preferred_and_a_drain_outlasts_it(site):
    victim, *others = site.nodes
    bird = victim.engine_pid("BGP")
    os.kill(victim.agent.pid, signal.SIGKILL)
    site.wait_routed_to(others)
    victim.start_agent()
    site.wait_routed_to(site.nodes)
    assert victim.engine_pid("BGP") == bird

    victim.ask("cluster_drain")
    assert victim.agent.stop() == 0
    victim.start_agent()
    wait_for(lambda: victim.ask()["healthy"] and victim.ask()["sessions"][0]["state"] == "established", "its session")
    assert victim.wait_state("drained")["open_flows"] == 0
    assert site.routed_to() == set(others)
    victim.ask("cluster_rejoin")


def test_a_wrong_file_changes_nothing_and_off_clears_up(site):
    node, *others = site.nodes
    node.change({"bgp": {"local_as": "65010"}})
    wait_for(lambda: "bgp.local_as: must be a whole number" in node.ask()["detail"], "the complaint")
    assert node.ask()["state"] == "serving"

    node.config.unlink()
    node.wait_state("off")
    site.wait_routed_to(others)
    assert node.ask("cluster_drain")["state"] == "off"
    assert "margay_cluster" not in site.network.run(node.name, "nft", "list", "tables")
    assert SERVICE not in site.network.run(node.name, "ip", "address")
    node.configure(settings(node))
