"""The appliance's two stacks, with real ports, firewalls, DHCP and margayd."""

import contextlib
import os
import signal
import socket
import ssl
import sys
import threading

import pytest

from lab.appliance import OFFICE, OFFICE6, OTHER_OFFICE, Appliance, Site
from lab.network import FAMILIES, IPV4, IPV6
from lab.origin import Origin, echo, server_context
from lab.process import Background, run, wait_for
from lab.reports import DAEMONS
from margay_system.settings import SettingsError

BOX, BOX6 = "10.77.0.10", "fd77::10"
FETCHER, WORKER = 60802, 60804
SETTINGS = {
    "management": {"dhcp": False, "addresses": [f"{BOX}/24", f"{BOX6}/64"]},
    "dns": {"servers": [OFFICE]},
    "traffic": {
        "ports": [
            {"name": "eth1", "addresses": [f"{it.box}/{it.prefix}" for it in FAMILIES], "clients": True},
            {"name": "eth2", "addresses": [f"{it.box_uplink}/{it.prefix}" for it in FAMILIES]},
        ],
        "routes": [{"to": "0.0.0.0/0", "via": IPV4.origin}],
    },
}
TRANSPARENT = {"transparent": {"listen": ["[::]:3129"]}, "proxy": {"listen": ["[::]:3128"]}, "dns": {"hosts": None}}
CONNECT_AS = """
import encodings.idna, os, socket, sys
os.setuid(int(sys.argv[1]))
with socket.socket(socket.AF_INET6 if ":" in sys.argv[2] else socket.AF_INET) as link:
    link.settimeout(1)
    print(link.connect_ex((sys.argv[2], int(sys.argv[3]))))
"""


@pytest.fixture
def site(cleanup):
    return Site(cleanup(contextlib.ExitStack()))


@pytest.fixture
def fresh(cleanup, site, tmp_path_factory):
    return cleanup(Appliance(tmp_path_factory.mktemp("box"), site))


@pytest.fixture
def box(fresh):
    fresh.change(SETTINGS)
    return fresh


@pytest.fixture
def margayd(request, cleanup, box, root):
    def start(config):
        daemon = cleanup(box.daemon(config, root.cert_file))
        request.node.stash.setdefault(DAEMONS, []).append(daemon)
        return daemon.wait_ready()

    return start


@pytest.fixture
def serve(cleanup):
    def start(place, port, context=None):
        with place:
            listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return cleanup(Origin(echo, context, listener=listener))

    return start


def reaches(site, node, host, port=443):
    try:
        with site.inside(node), socket.create_connection((host, port), timeout=1.5) as link:
            link.sendall(b"hello")
            return link.recv(5) == b"hello"
    except OSError:
        return False


def connects_as(box, user, host, port):
    words = [sys.executable, "-Ic", CONNECT_AS, str(user), host, str(port)]
    return box.run(*words, inside=True) == "0\n"


def tls_echo(link, ca):
    with ssl.create_default_context(cafile=ca).wrap_socket(link, server_hostname="origin.test") as tls:
        tls.sendall(b"hello")
        return tls.recv(5)


def through(site, host, ca, port=443):
    with site.inside("client"):
        return tls_echo(socket.create_connection((host, port), timeout=20), ca)


def ask_proxy(site, target):
    with site.inside("client"):
        link = socket.create_connection((IPV4.box, 3128), timeout=20)
    link.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    return link, int(link.recv(4096).split()[1])


def udp(site, node, host, port, bind=False):
    with site.inside(node):
        link = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    link.settimeout(20)
    (link.bind if bind else link.connect)((host, port))
    return link


def answer_names(server):
    """Every name has the origin's IPv4 address."""
    with contextlib.suppress(OSError):
        while True:
            query, asker = server.recvfrom(512)
            question = query[12 : query.index(0, 12) + 5]
            record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(IPV4.origin)
            records = [record] if question.endswith(b"\0\1\0\1") else []
            head = query[:2] + b"\x81\x80\0\1\0" + bytes([len(records), 0, 0, 0, 0])
            server.sendto(head + question + b"".join(records), asker)


def refusal(box, changes):
    with pytest.raises(SettingsError) as refused:
        box.change(changes)
    return refused.value


def test_a_fresh_box_takes_its_address_route_dns_and_time_from_dhcp(fresh, site, cleanup, serve, tmp_path):
    lines = ["interface eth0", "start 10.77.0.50", "end 10.77.0.50", f"lease_file {tmp_path}/leases"]
    lines += [f"pidfile {tmp_path}/pid", "option subnet 255.255.255.0", "option domain office.test"]
    lines += [f"option {name} {OFFICE}" for name in ("router", "dns", "ntpsrv")]
    (tmp_path / "udhcpd.conf").write_text("\n".join(lines) + "\n")
    time_server = cleanup(udp(site, "office", OFFICE, 123, bind=True))
    with site.inside("office"):
        cleanup(Background(["busybox", "udhcpd", "-f", "-a", "10", tmp_path / "udhcpd.conf"], tmp_path / "dhcp.log"))

    request, (sender, _) = time_server.recvfrom(512)
    assert (sender, request[0] & 7) == ("10.77.0.50", 3)
    assert fresh.call("management_addresses") == ["10.77.0.50"]
    assert f"default via {OFFICE} dev eth0" in fresh.run("ip", "route")
    assert fresh.run("cat", "/etc/resolv.conf") == f"nameserver {OFFICE}\nsearch office.test\n"
    assert fresh.run("uname", "-n") == "margay\n"
    assert [port["stack"] for port in fresh.call("ports")] == ["management", *["dataplane"] * 3]
    serve(fresh.management(), 443), serve(fresh.management(), 22)
    assert reaches(site, "office", "10.77.0.50")
    assert not reaches(site, "office", "10.77.0.50", 22)

    killed = fresh.client_pid("DHCP")
    os.kill(killed, signal.SIGKILL)
    wait_for(lambda: fresh.client_pid("DHCP") != killed, "another DHCP client")
    fresh.change(SETTINGS | {"hostname": "Gate-1"})
    assert fresh.ports()["eth0"]["addresses"] == [f"{BOX}/24", f"{BOX6}/64"]
    assert "default" not in fresh.run("ip", "route")
    assert fresh.run("uname", "-n") == "gate-1\n"


def test_redirection_follows_the_daemon_and_fails_closed(box, site, margayd, serve, identity, root, cleanup):
    for port in (443, 8443):
        origin = serve(site.inside("origin"), port, server_context(identity))
    serve(site.inside("origin"), 7)
    assert not reaches(site, "client", IPV4.origin, 7)

    daemon = margayd(TRANSPARENT)
    box.wait_redirecting()
    for family in FAMILIES:
        assert through(site, family.origin, daemon.ca) == b"hello"
        with udp(site, "client", family.origin, 443) as quic, udp(site, "origin", family.origin, 443, bind=True):
            quic.send(b"initial")
            with pytest.raises(ConnectionRefusedError):
                quic.recv(1)
    assert {event.action for event in daemon.wait_events(2)} == {"inspect"}
    daemon.reload({"transparent": {"keep_client_address": True}})
    assert through(site, IPV4.origin, daemon.ca, 8443) == b"hello"
    assert origin.visit().peer[0] == f"::ffff:{IPV4.client}"

    box.change({"traffic": {"intercept_ports": [443, "440-450"], "reject_quic": False}})
    assert through(site, IPV4.origin, root.cert_file, 8443) == b"hello"
    with udp(site, "client", IPV4.origin, 443) as quic, udp(site, "origin", IPV4.origin, 443, bind=True) as server:
        quic.send(b"initial")
        assert server.recv(16) == b"initial"

    daemon.reload({"transparent": {"listen": []}})
    box.wait_redirecting(False)
    assert not reaches(site, "client", IPV4.origin, 7)
    daemon.reload({"transparent": {"listen": ["127.0.0.1:3130"], "keep_client_address": False}})
    box.wait_redirecting()
    assert through(site, IPV4.origin, daemon.ca) == b"hello"
    assert not reaches(site, "client", IPV6.origin, 7)

    daemon.stop()
    box.change({"hostname": "still-closed"})
    assert reaches(site, "client", IPV4.origin, 7)
    with pytest.raises(ConnectionRefusedError):
        through(site, IPV4.origin, root.cert_file)


def test_traffic_cannot_reach_management(box, site, margayd, serve):
    console = serve(box.management(), 443)
    assert reaches(site, "office", BOX) and reaches(site, "office", BOX6)
    # A router outside joins the two networks.
    site.ip("origin", f"link add uplink up type veth peer name uplink netns {site.namespace('office')}")
    site.ip("origin", "address add 10.77.5.1/24 dev uplink", "route add 10.77.0.0/24 via 10.77.5.2")
    site.ip("office", "link set uplink up", "address add 10.77.5.2/24 dev uplink", "route add default via 10.77.5.1")
    for node in ("origin", "office"):
        site.sysctl(node, "net.ipv4.ip_forward", 1)
    box.change({"management": {"routes": [{"to": "0.0.0.0/0", "via": OFFICE}]}})
    assert reaches(site, "origin", BOX)

    margayd(TRANSPARENT)
    box.wait_redirecting()
    for intercepted in ([], [80]):
        box.change({"traffic": {"intercept_ports": intercepted}})
        assert not any(reaches(site, "client", host) for host in (BOX, BOX6, "192.0.0.5", IPV4.box))
    for target in (BOX, f"[{BOX6}]", "192.0.0.5", "127.0.0.1"):
        link, status = ask_proxy(site, f"{target}:443")
        link.close()
        assert status >= 400, target
    assert len(console.visits) == 3


def test_only_the_fetcher_leaves_by_management(box, site, margayd, serve, identity, cleanup):
    office, console = serve(site.inside("office"), 80), serve(box.management(), 443)
    for index, (host, own) in enumerate(((OFFICE, f"::ffff:{BOX}"), (OFFICE6, BOX6))):
        assert connects_as(box, FETCHER, host, 80)
        assert office.visit(index).peer[0] == own
    box.run("ip", "route", "add", OFFICE, "via", "192.0.0.5", inside=True)
    assert not connects_as(box, WORKER, OFFICE, 80)
    box.run("ip", "route", "delete", OFFICE, inside=True)
    assert not any(connects_as(box, FETCHER, host, 443) for host in (BOX, "192.0.0.5"))
    assert not console.visits

    # The daemon follows a change of DNS servers from inside its sandbox.
    box.change({"dns": {"servers": ["10.77.0.99"]}})
    daemon = margayd(TRANSPARENT)
    serve(site.inside("origin"), 443, server_context(identity))
    site.ip("office", "route add 192.0.0.4/30 via " + BOX)
    assert not reaches(site, "office", "192.0.0.6", 3128)
    for node, server, via, name in (("office", OFFICE, "management", "a"), ("origin", IPV4.origin, "traffic", "b")):
        threading.Thread(target=answer_names, args=[cleanup(udp(site, node, server, 53, True))], daemon=True).start()
        box.change({"dns": {"servers": [server]}, "traffic": {"fetch_via": via}})
        link, status = ask_proxy(site, f"{name}.origin.test:443")
        link.close()
        assert status == 200, daemon.report()
    assert not connects_as(box, FETCHER, OFFICE, 80)


def test_a_lock_out_is_undone_in_time_or_by_a_reboot(box, site, serve):
    elsewhere = {"management": {"port": "eth3", "addresses": ["10.77.3.10/24"]}}
    serve(box.management(), 443)
    box.change(elsewhere, confirm_seconds=1)
    assert wait_for(lambda: box.call("notices"), "the revert")[0][0] == "network_reverted"
    wait_for(lambda: reaches(site, "office", BOX), "the old address")

    box.change(elsewhere, confirm_seconds=600)
    wait_for(lambda: reaches(site, "office", "10.77.3.10"), "the new address")
    assert (box.ports()["eth0"]["stack"], box.ports()["eth0"]["addresses"]) == ("dataplane", [])
    box.reboot()
    assert [kind for kind, _ in box.call("notices")] == ["network_reverted"]
    assert box.call("management_addresses") == [BOX, BOX6]

    elsewhere["management"]["routes"] = [{"to": "0.0.0.0/0", "via": OTHER_OFFICE}]
    box.call("confirm_settings", box.change(elsewhere, confirm_seconds=600)["serial"])
    box.reboot()
    serve(box.management(), 443)
    wait_for(lambda: reaches(site, "office", "10.77.3.10"), "the confirmed address")
    assert box.call("notices") == []
    assert box.ports()["eth1"]["addresses"] == SETTINGS["traffic"]["ports"][0]["addresses"]


def test_a_late_port_joins_the_dataplane_under_a_free_name(box, site):
    client = site.namespace("client")
    with box.management():
        run("ip", *f"link add eth1 address 02:00:00:00:00:09 type veth peer name late netns {client}".split())
    wait_for(lambda: box.ports().get("eth4", {}).get("stack") == "dataplane", "the port to move")
    assert box.ports()["eth4"]["mac"] == "02:00:00:00:00:09"
    assert box.ports()["eth1"]["addresses"]


def test_a_change_that_the_box_cannot_make_is_refused_whole(box):
    before = box.call("settings")["settings"]
    for changes, field, words in (
        ({"management": {"port": "eth9"}}, "management.port", "it has eth0, eth1, eth2, eth3"),
        ({"traffic": {"ports": [{"name": "eth0"}], "routes": []}}, "traffic.ports.0.name", "the management port"),
        ({"traffic": {"ports": [{"name": "fetch0"}], "routes": []}}, "traffic.ports.0.name", "no port fetch0"),
    ):
        refused = refusal(box, changes)
        assert (refused.code, refused.field) == ("invalid", field) and words in refused.error
    # The kernel takes no IPv6 address on a port with so small an MTU.
    box.run("ip", "link", "set", "eth3", "mtu", "1000", inside=True)
    refused = refusal(box, {"traffic": {"ports": [{"name": "eth3", "addresses": ["fd77:3::1/64"]}], "routes": []}})
    assert refused.code == "not_applied" and "fd77:3::1/64" in refused.error
    assert box.call("settings")["settings"] == before and box.call("notices") == []
    assert f"default via {IPV4.origin} dev eth2" in box.run("ip", "route", inside=True)


def test_the_daemons_ports_are_left_to_it(box, site, margayd, serve, identity):
    box.change({"traffic": {"ports": [], "routes": []}})
    site.ip("client", f"route add {IPV4.origin} dev eth0")
    site.ip("origin", f"route add {IPV4.client} dev eth0")
    serve(site.inside("origin"), 443, server_context(identity))
    stack = {"name": "red", "transparent": ["0.0.0.0:3129"], "proxy": ["10.77.3.10:3128"]}
    stack["ports"] = [{"name": "eth3", "addresses": ["10.77.3.10/24"], "intercept": [443]}]
    daemon = margayd({"bridge": {"pairs": [{"inside": "eth1", "outside": "eth2"}]}, "stacks": [stack]})
    assert daemon.listeners("transparent") == []

    for name, use in (("eth1", "a bridge port"), ("eth3", "stacks")):
        assert use in refusal(box, {"traffic": {"ports": [{"name": name, "addresses": ["10.9.0.1/24"]}]}}).error
        assert use in refusal(box, {"management": {"port": name}}).error
    box.change({"hostname": "bridge"})
    assert through(site, IPV4.origin, daemon.ca) == b"hello"
    with site.inside("office"):
        socket.create_connection(("10.77.3.10", 3128), timeout=20).close()
    daemon.stop()
    assert box.ports()["eth3"]["stack"] == "dataplane"
