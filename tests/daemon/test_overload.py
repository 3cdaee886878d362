"""More flows, handshakes, descriptors or new names than the daemon has room for."""

import contextlib
import itertools
import ssl
from pathlib import Path

import pytest

from lab.client import Client, client_context, connect_tls, hello_for, refused, round_trip, tunnel
from lab.pair import in_background
from lab.roles import flow_on_each_worker, others_unharmed, stopped, wait_alarm

ALERT_RECORD = b"\x15\x03"
FEW_FLOWS = {"config": {"limits": {"flows": 20}}}
FEW_DESCRIPTORS = {"prefix": ["prlimit", "--nofile=128:128"]}


@pytest.mark.parametrize("scarce", [FEW_FLOWS, FEW_DESCRIPTORS], ids=["flows", "descriptors"])
def test_a_flood_of_idle_clients_gives_way_to_real_ones(start_daemon, tls_origin, cleanup, scarce):
    daemon = start_daemon(**scarce)
    # The flood is still there when the block ends and a new flow is tried.
    with others_unharmed(daemon, tls_origin()):
        flood = [cleanup(Client(daemon)) for _ in range(600)]
        daemon.wait_events(600 - 2 * 128, {"event.reason": "evicted"})
        assert len(daemon.flows()) <= 2 * daemon.config.get("limits", {}).get("flows", 128)
    assert flood[0].recv_all() == b""
    assert flood[0].event().reason == "evicted"
    wait_alarm(daemon, "flow_table_full")


@pytest.mark.parametrize(
    ("scarce", "reason"),
    [(FEW_FLOWS, "flow_table_full"), (FEW_DESCRIPTORS, "out_of_descriptors")],
    ids=["flows", "files"],
)
def test_established_flows_never_give_way(start_daemon, tls_origin, plain_origin, scarce, reason):
    daemon, origin = start_daemon(**scarce), plain_origin()
    with others_unharmed(daemon, tls_origin()):
        served = []
        for _ in range(200):
            with contextlib.suppress(ConnectionError):
                client = tunnel(daemon, origin)
                assert client.echoes()
                served.append(client)
        assert 30 < len(served) < 128
        daemon.wait_events(200 - len(served), {"event.reason": reason})
        wait_alarm(daemon, reason)
        for client in served:
            assert client.echoes()
            client.finish()
        assert {client.event().reason for client in served} == {"completed"}


@pytest.fixture(params=["refuse", "pass"])
def on_overload(request):
    return request.param


@pytest.fixture
def assert_not_inspected(on_overload, root):
    """Asserts that a flow is refused, or passed undecrypted if the operator chose that, and for this reason."""

    def check(daemon, origin, reason, name="origin.test"):
        if on_overload == "refuse":
            assert refused(daemon, origin, name).reason == reason
            assert origin.received() == b""
        else:
            event = round_trip(daemon, origin, name, context=client_context(root.cert_file)).event()
            assert (event.verdict, event["margay.bypassed_for"]) == (("bypass", "completed"), reason)
        wait_alarm(daemon, reason)

    return check


def test_too_many_handshakes(start_daemon, tls_origin, plain_origin, on_overload, assert_not_inspected):
    daemon = start_daemon({"workers": 1, "limits": {"handshakes": 2, "on_overload": on_overload}})
    with others_unharmed(daemon, tls_origin()):
        with plain_origin(lambda visit: visit.recv_all()) as mute:
            stuck = [in_background(connect_tls, daemon, mute) for _ in range(2)]
            daemon.wait_until(lambda: sum(bool(visit.received) for visit in mute.visits) == 2, "two hellos")
            assert_not_inspected(daemon, tls_origin(), "too_many_handshakes")
        assert all(isinstance(attempt.exception(), ssl.SSLError | ConnectionError) for attempt in stuck)


def shorten_wait_for_signer(daemon, origin, seconds):
    """Only after a CA's first leaf, which waits for the disk."""
    round_trip(daemon, origin)
    daemon.reload({"timeouts": {"signer_seconds": seconds}})


def test_a_stopped_signer_costs_only_new_names(start_daemon, tls_origin, root, on_overload, assert_not_inspected):
    daemon = start_daemon({"limits": {"on_overload": on_overload}})
    shorten_wait_for_signer(daemon, tls_origin(), 2)
    known, new = tls_origin(), tls_origin(identity=root.leaf("new.test"))
    clients = flow_on_each_worker(daemon, known).values()
    with stopped(daemon, "signer"):
        assert round_trip(daemon, known).event().verdict == ("inspect", "completed")
        assert_not_inspected(daemon, new, "signer_unavailable", "new.test")
        assert all(client.echoes() for client in clients)
    assert round_trip(daemon, new, "new.test").event().verdict == ("inspect", "completed")


def test_more_new_names_than_can_wait_for_the_signer(start_daemon, tls_origin, root):
    daemon = start_daemon({"workers": 1})
    shorten_wait_for_signer(daemon, tls_origin(), 1)
    # A certificate with this many names is forged anew for each name that is asked for.
    many = tls_origin(identity=root.leaf("*.flood.test", *(f"{number}.test" for number in range(2100))))
    names = (f"{number:04}.flood.test" for number in itertools.count())
    known, hello = tls_origin(), hello_for("0000.flood.test")

    def ask_for_new_names():
        clients = [tunnel(daemon, many) for _ in range(700)]
        for client in clients:
            client.send(hello.replace(b"0000.flood.test", next(names).encode()))
        assert round_trip(daemon, known).event().verdict == ("inspect", "completed")
        for client in clients:
            with client:
                assert client.recv_all().startswith(ALERT_RECORD)
        return "signer_busy" in daemon.control("counters")["reasons"]

    with others_unharmed(daemon, known), stopped(daemon, "signer"):
        daemon.wait_until(ask_for_new_names, "the signer's queue to fill")
        wait_alarm(daemon, "signer_busy")
    assert set(daemon.control("counters")["reasons"]) == {"completed", "signer_unavailable", "signer_busy"}
    assert many.received() == b""


@pytest.mark.parametrize("date", ["1970-01-02", "2015-06-01", "2150-06-01"])
def test_a_wrong_clock(start_daemon, tls_origin, plain_origin, on_overload, assert_not_inspected, date):
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    clock = {"LD_PRELOAD": str(library), "FAKETIME": f"@{date} 12:00:00", "DONT_FAKE_MONOTONIC": "1"}
    with start_daemon({"limits": {"on_overload": on_overload}}, env=clock) as daemon:
        assert_not_inspected(daemon, tls_origin(), "clock_implausible")
        plain = tunnel(daemon, plain_origin())
        assert plain.echoes()
        plain.finish()
        assert plain.event().verdict == ("pass", "completed")
        ca = daemon.ca.read_bytes()

    # The CA that was made meanwhile still serves once the clock is set.
    daemon = start_daemon(state=daemon.state)
    assert daemon.ca.read_bytes() == ca
    assert round_trip(daemon, tls_origin()).event().verdict == ("inspect", "completed")
