"""A Python client that reaches an origin through the explicit proxy, or across a bridge."""

import collections
import contextlib
import socket
import ssl

from cryptography import x509

from lab.daemon import NAME, authority
from lab.process import DEADLINE
from lab.stream import Stream, set_up

# Tests tell flows apart by port, and the kernel may give out a port again as soon as it is free.
_recent_ports = collections.deque(maxlen=64)


class ProxyRefusal(ConnectionError):
    def __init__(self, head):
        super().__init__(head.decode(errors="replace"))
        self.head = head
        self.status = int(head.split()[1])


class Client(Stream):
    """A connection to the proxy port (or to `address`), on which nothing has been sent yet.

    If the daemon is on a bridge, there is no connection until `connect`.
    """

    def __init__(self, daemon, address=None, source=None):
        self.daemon = daemon
        # Ports are reused, so earlier events cannot be told from ours by port alone.
        self._earlier_events = len(daemon.events())
        self._source = source
        if daemon.client_network:
            self.socket = socket.socket()
        else:
            self._begin(socket.create_connection(address or daemon.proxy, DEADLINE, source and (source, 0)))

    def connect(self, target):
        """Sends CONNECT for an origin, or for (host, port)."""
        address = getattr(target, "address", target)
        if self.daemon.client_network:
            return self._connect_directly(*address)
        self.send("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n".format(authority(address)).encode())
        # Byte by byte, so that what follows stays in the socket.
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (byte := self.socket.recv(1)):
                raise ConnectionError(f"the proxy closed after {head!r}")
            head += byte
        if head.split()[1] != b"200":
            self.close()
            raise ProxyRefusal(head)
        self._match["destination.port"] = address[1]
        return self

    def handshake(self, name=NAME, context=None, session=None, **options):
        """By default it trusts the daemon's CA alone. `options` are those of `stream.set_up`."""
        context = context or client_context(self.daemon.ca, **options)
        if name is None:
            context.check_hostname = False
        return self.start_tls(context, name, session)

    @property
    def certificate(self):
        return x509.load_der_x509_certificate(self.tls.getpeercert(binary_form=True))

    def event(self):
        """Waits for the event at the end of this flow."""
        return self.daemon.wait_event(self._match, self._earlier_events)

    def _begin(self, sock):
        super().__init__(sock)
        self._match = {"source.port": self.port}

    def _connect_directly(self, host, port):
        host = self.daemon.config["dns"]["hosts"].get(host, [host])[0]
        self.socket.close()
        # Bound first, so that the event of a refused connection can be found too.
        with self.daemon.client_network.inside("client"):
            sock = _bound_to_a_fresh_port(socket.AF_INET6 if ":" in host else socket.AF_INET, self._source or "")
        self._begin(sock)
        self._match["destination.port"] = port
        try:
            sock.connect((host, port))
        except OSError:
            self.close()
            raise
        return self


def _bound_to_a_fresh_port(family, address):
    with contextlib.ExitStack() as rejected:
        while True:
            sock = socket.socket(family)
            sock.bind((address, 0))
            if (port := sock.getsockname()[1]) not in _recent_ports:
                _recent_ports.append(port)
                return sock
            rejected.enter_context(sock)


def client_context(ca, **options):
    """Python's default context, which from 3.13 on is strict about X.509."""
    return set_up(ssl.create_default_context(cafile=ca), **options)


def hello_for(name):
    """The record in which Python sends its hello."""
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, False, name).do_handshake()
    return outgoing.read()


def tunnel(daemon, target):
    return Client(daemon).connect(target)


def connect_tls(daemon, target, name=NAME, **options):
    return tunnel(daemon, target).handshake(name, **options)


def round_trip(daemon, target, name=NAME, **options):
    """A whole flow with an echoing origin. Returns the closed client."""
    client = connect_tls(daemon, target, name, **options)
    assert client.echoes()
    client.finish()
    return client


def refused(daemon, target, name=NAME, **options):
    """Asserts that the handshake ends with an alert from the daemon, and returns the flow's event."""
    with tunnel(daemon, target) as client:
        try:
            client.handshake(name, **options)
        except ssl.SSLError as error:
            failure = error
        else:
            raise AssertionError("the handshake succeeded")
    assert "ALERT" in (failure.reason or "") or "UNRECOGNIZED_NAME" in str(failure), f"no alert, but {failure!r}"
    return client.event()
