"""What each kind of client does, and what the daemon must make of it."""

import contextlib
import socket
import ssl

from lab import socks
from lab.box import PROXY_PORT
from lab.client import hello_for
from lab.process import DEADLINE
from lab.stream import Stream
from soak import origins
from soak.flows import UP, ask, expect_nothing
from soak.payload import CELL, PRIVATE, SHOWN
from soak.trust import VERSIONS

KIB = 1 << 10


class ProxyRefusal(ConnectionError):
    pass


class Visitor(contextlib.ExitStack):
    """Runs one flow. `way` is "direct", "connect" or "socks5". An OSError means that the flow failed."""

    def __init__(self, flow, trust, chance, family, way, is_bridged):
        super().__init__()
        self.flow, self._trust, self._chance = flow, trust, chance
        self._family, self._way, self._is_bridged = family, way, is_bridged
        self._site = chance.choice(origins.SITES)

    def inspected(self):
        self._whole(self._site, "margay", SHOWN, "inspect")

    def brief(self):
        """It leaves a session behind, and costs little else."""
        self.flow.rounds = [(CELL, CELL)]
        self._exchange(self._secure(origins.UNSHOWN, "margay", may_resume=False), PRIVATE, "inspect")

    def bulk(self):
        self._make_bulky()
        self.inspected()

    def lasting(self):
        self._make_lasting()
        self.inspected()

    def bypassed(self):
        self._whole(origins.BYPASSED, "origin", PRIVATE, "bypass")

    def bypassed_bulk(self):
        self._make_bulky()
        self.bypassed()

    def bypassed_lasting(self):
        self._make_lasting()
        self.bypassed()

    def unshown(self):
        self._whole(origins.UNSHOWN, "margay", PRIVATE, "inspect")

    def swinging(self):
        """Reloads move this name between bypass and inspection. The certificate tells which the flow got."""
        link = self._secure(origins.SWINGING, "both", may_resume=False)
        is_bypassed = self._trust.is_genuine(link)
        self._exchange(link, *((PRIVATE, "bypass") if is_bypassed else (SHOWN, "inspect")))

    def plain(self):
        self._exchange(self._open(self._site, origins.PLAIN_PORT), PRIVATE, "pass")

    def expired(self):
        self._refused(origins.EXPIRED, "certificate_expired")

    def misnamed(self):
        self._refused(origins.MISNAMED, "certificate_name_mismatch")

    def revoked(self):
        self._refused(origins.REVOKED, "certificate_revoked", "revocation_unknown")

    def blocked(self):
        self._refused(origins.BLOCKED, "policy_blocked")

    def distrusting(self):
        self._expect("inspect", "client_rejected_ca")
        with contextlib.suppress(ssl.SSLCertVerificationError):
            self._secure(self._site, "origin")
            self.flow.violation = "a name that is inspected showed the origin's own certificate"
        self.flow.was_answered = True

    def closed_port(self):
        self._expect("none", "origin_refused")
        with contextlib.suppress(ConnectionError):
            expect_nothing(self.flow, self._open(self._site, origins.CLOSED_PORT).recv_all())

    def silent(self):
        self._expect("none", "client_left")
        self._expect("pass", "completed")
        expect_nothing(self.flow, self._open(self._site, origins.PLAIN_PORT).finish())

    def malformed_hello(self):
        self._expect("block", "hello_malformed")
        link = self._open(self._site)
        link.send(b"\x16\x03\x01\x00\x2c\x01\x00\x00\x28\x03\x03" + b"\xff" * 38)
        self.flow.was_answered |= bool(link.recv_all())

    def unfinished_hello(self):
        self._expect("none", "hello_unfinished")
        link = self._open(self._site)
        link.send(hello_for(self._site)[: self._chance.randrange(10, 200)])
        link.finish()

    def damaged_record(self):
        link = self._partway("client_bad_record")
        record = bytearray(link.seal(self.flow.bytes_of(UP, sum(up for up, _ in self.flow.rounds), CELL)))
        record[-1] ^= 1
        link.transmit(record)
        self._ends_uncleanly(link)

    def client_reset(self):
        self._partway("client_reset").reset()

    def origin_cut(self):
        self.flow.ending = "cut"
        self._ends_uncleanly(self._partway("origin_truncated"))

    def origin_reset(self):
        self.flow.ending, self.flow.rounds = "reset", [*self.flow.rounds, (CELL, 0)]
        self._ends_uncleanly(self._partway("origin_reset"))

    def _make_bulky(self):
        self.flow.rounds = [tuple(self._chance.randrange(64 * KIB, 1024 * KIB) for _ in range(2))]

    def _make_lasting(self):
        self.flow.rounds, self.flow.pause = [(300, 3 * KIB)] * self._chance.randrange(5, 20), 1.0

    def _expect(self, action, *reasons):
        self.flow.verdicts |= {(action, reason) for reason in reasons}

    def _whole(self, name, trusted, marker, action):
        self._exchange(self._secure(name, trusted), marker, action)

    def _exchange(self, link, marker, action):
        self._expect(action, "completed")
        self.flow.marker = marker
        ask(self.flow, link)
        self._trust.keep_session(link)
        expect_nothing(self.flow, link.finish())
        if link.ending != ("close_notify" if link.tls else "fin"):
            raise ConnectionError(f"it ended with {link.ending}")

    def _partway(self, reason):
        self._expect("inspect", reason)
        link, self.flow.marker = self._secure(self._site, "margay"), SHOWN
        ask(self.flow, link)
        return link

    def _ends_uncleanly(self, link):
        expect_nothing(self.flow, link.recv_all())
        if link.ending == "close_notify":
            self.flow.violation = "it was broken off, and yet ended with close_notify"

    def _refused(self, name, *reasons):
        self._expect("block", *reasons)
        try:
            self._secure(name, "nobody")
        except ProxyRefusal:
            pass
        except ssl.SSLError as error:
            if "ALERT" not in (error.reason or "") and "UNRECOGNIZED_NAME" not in str(error):
                raise
            self.flow.was_answered = True
        else:
            self.flow.violation = f"the handshake with {name} succeeded"

    def _secure(self, name, trusted, may_resume=True):
        link = self._open(name)
        resumes = may_resume and self._chance.random() < 0.5
        self._trust.handshake(link, name, trusted, self._chance.choice(VERSIONS), resumes)
        self.flow.was_answered = self.flow.is_established = True
        return link

    def _open(self, name, port=origins.TLS_PORT):
        sock = self.enter_context(socket.socket(socket.AF_INET6 if self._family.version == 6 else socket.AF_INET))
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(self.flow.client)
        sock.settimeout(DEADLINE)
        sock.connect((self._family.origin, port) if self._way == "direct" else (self._family.box, PROXY_PORT))
        # Elsewhere the kernel accepts before the daemon does.
        self.flow.was_answered = self._is_bridged
        link = Stream(sock)
        if self._way == "direct":
            return link
        if self._way == "socks5":
            is_granted = socks.connect(link, (name, port)) == 0
        else:
            link.send(f"CONNECT {name}:{port} HTTP/1.1\r\n\r\n".encode())
            is_granted = link.recv_until(b"\r\n\r\n").split()[1] == b"200"
        self.flow.was_answered = True
        if not is_granted:
            raise ProxyRefusal
        return link


# How often each is chosen.
MIX = {
    Visitor.inspected: 36,
    Visitor.bulk: 1,
    Visitor.lasting: 4,
    Visitor.bypassed: 12,
    Visitor.bypassed_bulk: 1,
    Visitor.bypassed_lasting: 2,
    Visitor.unshown: 6,
    Visitor.swinging: 6,
    Visitor.plain: 6,
    Visitor.expired: 2,
    Visitor.misnamed: 2,
    Visitor.revoked: 2,
    Visitor.blocked: 2,
    Visitor.distrusting: 2,
    Visitor.closed_port: 2,
    Visitor.silent: 2,
    Visitor.malformed_hello: 2,
    Visitor.unfinished_hello: 2,
    Visitor.damaged_record: 2,
    Visitor.client_reset: 2,
    Visitor.origin_cut: 2,
    Visitor.origin_reset: 2,
}
