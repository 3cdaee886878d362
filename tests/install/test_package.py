"""The life of the Debian package on one server. The tests run in order."""

import json

import pytest

from lab.debian_server import APT, CONSOLE

STATE = "/var/lib/margay"
UNITS = ("margayd", "margay-management", "margay-cluster")
COMMANDS = ("margayd", "margay-ca", "margay-firmware", "margay-stack", "margay-system", "margayctl")
CONFIGURATION = "/etc/margay/margay.toml"


@pytest.fixture(scope="module")
def package(blank_server, request):
    assert request.config.option.package, "name the package with --package"
    return blank_server.put(request.config.option.package)


@pytest.fixture(scope="module")
def server(blank_server, package):
    blank_server.prepare(*APT, "install", "--download-only", package, "bird2", "keepalived")
    blank_server.boot()
    blank_server.start_origin()
    blank_server.run(*APT, "install", package)
    return blank_server


def states(server, verb):
    return server.run("systemctl", verb, *UNITS, check=False).split()


def reload_with(server, text):
    server.write(CONFIGURATION, text)
    server.run("systemctl", "reload", "margayd")


def test_it_decrypts_a_request_and_logs_it(server):
    code = server.set_up(STATE)
    server.decrypt_a_request(STATE)
    assert states(server, "is-active") == ["active"] * 3
    assert states(server, "is-enabled") == ["enabled"] * 3
    assert server.run("systemctl", "show", "--value", "--property=NRestarts", *UNITS).split() == ["0"] * 3
    journal = server.run("journalctl", "--unit=margay-management")
    assert "margay: ready" in journal and code not in journal


def test_the_console_the_commands_and_their_pages_are_there(server):
    assert "/assets/" in server.run("curl", "-sSf", "--cacert", f"{STATE}/mgmt/web/cert.pem", CONSOLE)
    for command in COMMANDS:
        assert f"usage: {command}" in server.run(command, "--help").lower()
        assert "SYNOPSIS" in server.run("mman", "-T", "html", command)
    assert json.loads(server.read("/usr/share/margay/sbom.cdx.json"))["components"]
    assert server.run("dpkg", "--verify", "margay") == ""


def test_only_the_two_supervisors_are_root(server):
    for unit in ("margayd", "margay-management"):
        pids = server.run("cat", f"/sys/fs/cgroup/system.slice/{unit}.service/cgroup.procs").split()
        users = server.run("ps", "--no-headers", "-o", "uid", *pids).split()
        assert users.count("0") == 1 and len(users) > 4


def test_the_unit_lets_the_daemon_write_only_to_its_folders(server):
    before = server.read(CONFIGURATION)
    with pytest.raises(AssertionError):
        reload_with(server, before + '[events]\nfile = "/etc/margay/events.jsonl"\n')
    assert "Read-only file system" in server.run("journalctl", "--unit=margayd")
    reload_with(server, before + '[events]\nfile = "/var/log/margay/events.jsonl"\n')
    server.decrypt_a_request(STATE)
    server.wait_for(lambda: "localhost" in server.read("/var/log/margay/events.jsonl"), "the event")
    reload_with(server, before)


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_the_unit_allows_a_bridge(server, driver):
    before, ports = server.read(CONFIGURATION), [f"{driver}{number}" for number in (0, 1)]
    for port in ports:
        server.run("ip", "link", "add", port, "type", "veth", "peer", f"{port}far")
        server.run("ip", "link", "set", f"{port}far", "up")
    pair = f'pairs = [{{ inside = "{ports[0]}", outside = "{ports[1]}" }}]'
    server.write(CONFIGURATION, f'{before}[bridge]\ndriver = "{driver}"\n{pair}\n')
    try:
        server.run("systemctl", "restart", "margayd")
        ask = ("margayd", "ctl", "--state", STATE, "ports")
        server.wait_for(lambda: f'"{driver}"' in server.run(*ask, check=False), "the bridge")
        server.wait_healthy(STATE)
        server.decrypt_a_request(STATE)
    finally:
        server.write(CONFIGURATION, before)
        server.run("systemctl", "restart", "margayd")
        server.wait_healthy(STATE)


def test_the_unit_allows_a_network_stack(server):
    before = server.read(CONFIGURATION)
    server.run("ip", "link", "add", "lan0", "type", "veth", "peer", "client0")
    server.run("ip", "address", "add", "10.0.1.2/24", "dev", "client0")
    server.run("ip", "link", "set", "client0", "up")
    port = '{ name = "lan0", addresses = ["10.0.1.1/24"], intercept = [443] }'
    listeners = 'proxy = ["10.0.1.1:3128"]\ntransparent = ["[::]:3129"]'
    reload_with(server, f'{before}[[stacks]]\nname = "red"\n{listeners}\nports = [{port}]\n')
    # The stack has no route to any origin, so the answer is the proxy's own.
    assert server.run("curl", "-sSi", "--proxy", "http://10.0.1.1:3128", "http://10.0.2.2/").startswith("HTTP/1.1 50")
    reload_with(server, before)


def test_the_cluster_unit_runs_keepalived_and_bird(server):
    server.run(*APT, "install", "bird2", "keepalived")
    server.run("systemctl", "disable", "--now", "bird", "keepalived")
    server.run("ip", "link", "add", "shared0", "up", "type", "veth", "peer", "router0")
    server.run("ip", "link", "set", "router0", "up")
    server.run("ip", "address", "add", "10.0.3.1/24", "dev", "shared0")

    def follows(settings, *session_states):
        def is_serving():
            status = server.ctl("api", "GET", "/cluster")
            return status["state"] == "serving" and any(s["state"] in session_states for s in status["sessions"])

        server.write("/etc/margay/cluster.json", json.dumps(settings))
        server.wait_for(is_serving, settings["mode"])

    follows({"mode": "vrrp", "vrrp": {"interface": "shared0", "addresses": ["10.0.3.100"]}}, "master")
    assert "10.0.3.100" in server.run("ip", "address")
    bgp = {"local_as": 65001, "router_id": "10.0.3.1", "neighbors": [{"address": "10.0.3.2", "as": 65000}]}
    follows({"mode": "bgp", "service_addresses": ["10.0.4.1"], "bgp": bgp}, "active", "connect")
    assert server.ctl("api", "POST", "/cluster/drain")["state"] in ("draining", "drained")
    server.ctl("api", "POST", "/cluster/rejoin")
    server.write("/etc/margay/cluster.json", "{}")


def test_a_reinstall_restarts_it_and_keeps_edits_and_disabled_units(server, package):
    def daemon():
        return server.run("systemctl", "show", "--value", "--property=MainPID", "margayd")

    edited, before = server.read(CONFIGURATION) + "# edited\n", daemon()
    server.write(CONFIGURATION, edited)
    server.run("systemctl", "disable", "--now", "margay-cluster")
    server.run(*APT, "install", "--reinstall", package)
    server.wait_healthy(STATE)
    server.decrypt_a_request(STATE)
    assert server.read(CONFIGURATION) == edited and daemon() != before
    assert states(server, "is-active") == ["active", "active", "inactive"]


def test_the_ca_outlives_removing_and_purging(server, package):
    root = server.read(f"{STATE}/ca.pem")
    server.run(*APT, "remove", "margay")
    assert "active" not in states(server, "is-active")
    assert (server.root / "etc/margay/margay.toml").exists() and not (server.root / "usr/lib/margay").exists()
    assert f"stay in {STATE}" in server.run(*APT, "purge", "margay")
    assert not (server.root / "etc/margay").exists()
    server.run(*APT, "install", package)
    server.wait_healthy(STATE)
    server.decrypt_a_request(STATE)
    assert server.read(f"{STATE}/ca.pem") == root


def test_it_refuses_a_machine_on_which_someone_has_the_signers_number(server, package):
    server.run(*APT, "purge", "margay")
    server.run("usermod", "--login", "alice", "margay-signer")
    assert "needs the number 60801, which alice has" in server.run(*APT, "install", package, check=False)
    assert not (server.root / "usr/sbin/margayd").exists()
