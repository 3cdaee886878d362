"""Replacing the CA without an outage."""

import contextlib
import ssl
import threading

import pytest

from lab.ca import active_id, authorities, ca, certificate_of, generate, margay_ca, refusal_code, stages, trust_file
from lab.client import Client, client_context
from lab.clock import DAY, Clock
from lab.process import wait_for
from lab.roles import wait_alarm

CANARIES = "127.0.0.8/29"
CANARY, OTHER_CANARY, OUTSIDER = "127.0.0.9", "127.0.0.10", "127.0.0.2"


def visit(daemon, origin, context, source=OUTSIDER, session=None):
    with Client(daemon, source=source) as client:
        assert client.connect(origin).handshake(context=context, session=session).echoes()
        client.finish()
    return client


def refuse(daemon, origin, context, source):
    with pytest.raises(ssl.SSLCertVerificationError):
        visit(daemon, origin, context, source)


def wait_issuer(daemon, origin, context, ca_id, source=OUTSIDER):
    """Workers hear of a change a moment after its reply."""
    subject = certificate_of(daemon, ca_id).subject

    def settled():
        return all(visit(daemon, origin, context, source).certificate.issuer == subject for _ in range(4))

    wait_for(settled, f"leaves under {subject}")


def two_cas(daemon):
    """The active CA, a staged one, and a client context that trusts both."""
    old, new = active_id(daemon), generate(daemon)
    return old, new, client_context(trust_file(daemon, old, new))


@contextlib.contextmanager
def traffic(daemon, origin, context, sources):
    """Flow after flow from each source. Yields the issuers that each has seen, and asserts that none failed."""
    seen, failures, done = {source: [] for source in sources}, [], threading.Event()

    def keep_visiting(source):
        try:
            while not done.is_set():
                seen[source].append(visit(daemon, origin, context, source).certificate.issuer)
        except (OSError, AssertionError) as error:
            failures.append(error)

    threads = [threading.Thread(target=keep_visiting, args=[source]) for source in sources]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()
        assert not failures
    events = daemon.wait_events(sum(map(len, seen.values())))
    assert {event.verdict for event in events} == {("inspect", "completed")}


def test_a_rollover_and_its_rollbacks_fail_no_flow(start_daemon, tls_origin):
    daemon = start_daemon()
    old, new, both = two_cas(daemon)
    names = {ca_id: certificate_of(daemon, ca_id).subject for ca_id in (old, new)}
    steps = [
        (["status"], old, old),
        (["canary", new[:8], CANARIES], new, old),
        (["rollback"], old, old),
        (["canary", new, CANARIES], new, old),
        (["activate", new], new, new),
        (["rollback"], old, old),
        (["activate", new], new, new),
        (["retire", old, "--yes"], new, new),
    ]
    with traffic(daemon, tls_origin(), both, [CANARY, OUTSIDER]) as seen:
        for words, for_canary, for_outsider in steps:
            margay_ca(daemon.state, *words)
            for source, ca_id in (CANARY, for_canary), (OUTSIDER, for_outsider):
                issuers, since, wanted = seen[source], len(seen[source]), [names[ca_id]] * 5
                wait_for(lambda i=issuers, s=since, w=wanted: i[s:][-5:] == w, f"{source} after {words}")
    assert stages(daemon) == {old: "retired", new: "active"}


def test_a_successor_has_a_new_key_and_name_and_is_published_before_it_signs(start_daemon, tls_origin):
    daemon = start_daemon()
    old, new, both = two_cas(daemon)
    first, second = certificate_of(daemon, old), certificate_of(daemon, new)
    assert first.subject != second.subject
    assert first.public_key() != second.public_key()
    published = trust_file(daemon, old, new).read_bytes()
    daemon.wait_until(lambda: daemon.ca.read_bytes() == published, "both roots in ca.pem")
    assert visit(daemon, tls_origin(), both).certificate.issuer == first.subject


def test_a_client_that_lacks_the_new_ca_is_not_ready_until_it_has_it(start_daemon, tls_origin):
    daemon, origin = start_daemon({"workers": 1}), tls_origin()
    old, new, both = two_cas(daemon)
    only_old = client_context(trust_file(daemon, old))
    ca(daemon, "canary", id=new, networks=[CANARIES])
    wait_issuer(daemon, origin, both, new, CANARY)
    refuse(daemon, origin, only_old, OTHER_CANARY)
    visit(daemon, origin, only_old, OUTSIDER)

    def readiness():
        return [(client["address"], client["ready"]) for client in ca(daemon, "clients", id=new)["clients"]]

    wait_for(lambda: readiness() == [(OTHER_CANARY, False), (CANARY, True)], "the refusal")
    counts = authorities(daemon)[new]["handshakes"]
    assert (counts["refused"], counts["clients_ready"], counts["clients_not_ready"]) == (1, 1, 1)
    first_row = margay_ca(daemon.state, "clients", new).stdout.decode().splitlines()[1]
    assert first_row.split()[:3] == [OTHER_CANARY, "not", "ready"]
    visit(daemon, origin, both, OTHER_CANARY)
    wait_for(lambda: sorted(readiness()) == [(OTHER_CANARY, True), (CANARY, True)], "the client to be ready")


def test_a_canary_that_clients_refuse_rolls_back_by_itself(start_daemon, tls_origin):
    daemon, origin = start_daemon({"workers": 1, "ca": {"canary_least_failures": 4}}), tls_origin()
    old, new, both = two_cas(daemon)
    only_old = client_context(trust_file(daemon, old))
    ca(daemon, "canary", id=new, networks=[CANARIES])
    wait_issuer(daemon, origin, both, new, CANARY)
    for last in range(10, 16):
        for _ in range(3):
            with contextlib.suppress(ssl.SSLCertVerificationError):
                visit(daemon, origin, only_old, f"127.0.0.{last}")
    wait_alarm(daemon, "canary_rolled_back")
    wait_for(lambda: stages(daemon) == {old: "active", new: "staged"}, "the rollback")
    wait_issuer(daemon, origin, both, old, CANARY)


def test_every_stage_survives_a_restart(start_daemon, tls_origin):
    daemon = start_daemon()
    retired, previous, active, canary, staged = active_id(daemon), *(generate(daemon) for _ in range(4))
    pending = ca(daemon, "csr")["authority"]["id"]
    ca(daemon, "activate", id=previous)
    ca(daemon, "retire", id=retired)
    ca(daemon, "activate", id=active)
    ca(daemon, "canary", id=canary, networks=[CANARIES])
    daemon.stop()
    daemon, origin = start_daemon(state=daemon.state), tls_origin()
    assert stages(daemon) == {
        retired: "retired",
        previous: "previous",
        active: "active",
        canary: "canary",
        staged: "staged",
        pending: "pending",
    }
    visit(daemon, origin, client_context(trust_file(daemon, canary)), CANARY)
    visit(daemon, origin, client_context(trust_file(daemon, active)), OUTSIDER)


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_activation_keeps_open_flows_but_no_ticket_or_leaf(start_daemon, tls_origin, version):
    daemon, origin = start_daemon({"workers": 1}), tls_origin()
    old, new, both = two_cas(daemon)
    resuming = client_context(trust_file(daemon, old, new), version=version)
    before = visit(daemon, origin, resuming, session=visit(daemon, origin, resuming).tls.session)
    assert before.tls.session_reused
    with Client(daemon).connect(origin).handshake(context=both) as still_open:
        ca(daemon, "activate", id=new)
        wait_issuer(daemon, origin, both, new)
        after = visit(daemon, origin, resuming, session=before.tls.session)
        assert not after.tls.session_reused
        after.certificate.verify_directly_issued_by(certificate_of(daemon, new))
        ca(daemon, "retire", id=old)
        assert still_open.echoes()


def test_the_warning_starts_ninety_days_ahead_and_nothing_is_replaced(start_daemon, tmp_path):
    clock = Clock(tmp_path)
    daemon = start_daemon(env=clock.env)
    lasting, short = active_id(daemon), generate(daemon, days=100)
    ca(daemon, "activate", id=short)

    def is_warned():
        return any(alarm["kind"] == "ca_expiring" for alarm in daemon.control("alarms")["alarms"])

    def status_with_days_left(days):
        # The middle of that day, so that no tick of the clock changes the count.
        clock.set_ahead((100 - days) * DAY - DAY // 2)
        # Any work makes the signer look at the date before its next round.
        ca(daemon, "export", format="pem")
        wait_for(lambda: authorities(daemon)[short]["days_left"] == days, "the new date")
        return margay_ca(daemon.state, "status").stdout

    assert b"expires in" not in status_with_days_left(91)
    assert not is_warned()
    assert b"expires in 90 days" in status_with_days_left(90)
    wait_for(is_warned, "the warning")
    assert b"has expired" in status_with_days_left(-3)
    assert stages(daemon) == {lasting: "previous", short: "active"}
    ca(daemon, "rollback")
    wait_for(lambda: not is_warned(), "the warning to end")


def test_a_step_out_of_order_changes_nothing(start_daemon):
    daemon = start_daemon()
    active, staged, pending = active_id(daemon), generate(daemon), ca(daemon, "csr")["authority"]["id"]
    before = stages(daemon)
    for action, fields in [
        ("rollback", {}),
        ("retire", {"id": active}),
        ("discard", {"id": active}),
        ("activate", {"id": pending}),
        ("canary", {"id": active, "networks": [CANARIES]}),
    ]:
        assert refusal_code(daemon, action, **fields) == "wrong_stage", action
    for networks in [], ["10.0.0.0/33"], ["office"]:
        refusal_code(daemon, "canary", id=staged, networks=networks)
    assert stages(daemon) == before
