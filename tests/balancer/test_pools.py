"""Which of three nginx backends gets a connection, and what becomes of it when the pool changes."""

from collections import Counter

import pytest

from lab.balancer import QUICK_CHECKS, Backend, ask, wait_states
from lab.terminating import Sites


@pytest.fixture
def backends(cleanup, tmp_path):
    return [cleanup(Backend(tmp_path / name, name)) for name in "abc"]


@pytest.fixture
def serve(root, identity, start_daemon):
    def start(entries, workers=1, **pool):
        sites = Sites(root, identity).add("web", [], {"backends": entries} | pool)
        sites.daemon = start_daemon(sites.config() | {"workers": workers})
        return sites

    return start


def change(sites, entries):
    sites.pools["web"]["backends"] = entries
    sites.daemon.reload(sites.config())


def visit(sites, source=None):
    with sites.open("web", source).handshake(context=sites.context()) as client:
        return ask(client)


def shares(sites, count):
    return Counter(visit(sites) for _ in range(count))


def hold(sites, cleanup, count):
    """Open connections, each with the name of its backend."""
    clients = (cleanup(sites.connect("web")) for _ in range(count))
    return [(client, ask(client)) for client in clients]


def test_round_robin_follows_weights_and_the_totals_say_so(serve, backends):
    sites = serve([backend.entry(weight=weight) for backend, weight in zip(backends, (1, 2, 3), strict=True)])
    assert shares(sites, 12) == {"a": 2, "b": 4, "c": 6}
    wait_states(sites.daemon, "web", "total", [2, 4, 6])
    wait_states(sites.daemon, "web", "connections", [0, 0, 0])


def test_least_connections_fills_a_new_backend_first(serve, backends, cleanup):
    sites = serve([backend.entry() for backend in backends[:2]], method="least_connections")
    hold(sites, cleanup, 6)
    change(sites, [backend.entry() for backend in backends])
    assert [name for _, name in hold(sites, cleanup, 3)] == ["c"] * 3
    wait_states(sites.daemon, "web", "connections", [3, 3, 3])


def test_hash_keeps_a_client_at_its_backend_on_every_worker_and_while_another_drains(serve, backends):
    sites = serve([backend.entry() for backend in backends], workers=2, method="hash")
    sources = [f"127.0.1.{host}" for host in range(1, 41)]
    homes = {source: visit(sites, source) for source in sources}
    assert set(homes.values()) == set("abc")
    assert {source: visit(sites, source) for source in sources} == homes
    change(sites, [backends[0].entry(state="drain"), backends[1].entry(), backends[2].entry()])
    moved = {source for source in sources if visit(sites, source) != homes[source]}
    displaced = {source for source in sources if homes[source] == "a"}
    # Maglev moves a few slots in a thousand between the backends that stay.
    assert displaced <= moved
    assert len(moved - displaced) <= 2


def test_killing_one_backend_of_three_fails_only_its_own_connections(serve, backends, cleanup):
    sites = serve([backend.entry() for backend in backends], workers=2, health=QUICK_CHECKS)
    held = hold(sites, cleanup, 9)
    assert {name for _, name in held} == set("abc")
    backends[0].kill()
    assert set(shares(sites, 12)) == set("bc")
    for client, name in held:
        if name == "a":
            with pytest.raises((OSError, EOFError)):
                ask(client)
        else:
            assert ask(client) == name


def test_adding_draining_and_removing_backends_fails_no_connection(serve, backends, cleanup):
    a, b, c = backends
    sites = serve([a.entry(), b.entry()], workers=2, health=QUICK_CHECKS)
    held = hold(sites, cleanup, 4)
    for entries, serving in [
        ([a.entry(), b.entry(), c.entry()], "abc"),
        ([a.entry(state="drain"), b.entry(), c.entry()], "bc"),
        ([b.entry(state="disabled"), c.entry()], "c"),
        ([a.entry(), b.entry(), c.entry()], "abc"),
    ]:
        change(sites, entries)
        assert set(shares(sites, 6)) == set(serving)
        assert all(ask(client) == name for client, name in held)
    counts = Counter(name for _, name in held)
    wait_states(sites.daemon, "web", "connections", [counts[name] for name in "abc"])


def test_the_emergency_backend_serves_only_while_no_other_can(serve, backends):
    a, b, _ = backends
    sites = serve([a.entry(), b.entry(emergency=True)], health=QUICK_CHECKS)
    assert shares(sites, 3) == {"a": 3}
    a.kill()
    assert shares(sites, 3) == {"b": 3}
    wait_states(sites.daemon, "web", "healthy", [False, True])
    a.start()
    wait_states(sites.daemon, "web", "healthy", [True, True])
    assert shares(sites, 3) == {"a": 3}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_nginx_reads_the_clients_address_from_the_proxy_header(serve, cleanup, tmp_path, version):
    backend = cleanup(Backend(tmp_path / "a", "a", proxy=True))
    sites = serve([backend.entry()], proxy_protocol=version)
    client = cleanup(sites.open("web", "127.0.1.9").handshake(context=sites.context()))
    assert ask(client) == "a"
    (request,) = backend.wait_until(backend.requests, "the log")
    assert (request["proxied_client"], request["proxied_port"]) == ("127.0.1.9", str(client.port))
