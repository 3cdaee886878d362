"""Syslog over TLS (RFC 5425). It has no acknowledgement, so an orderly close stands in for one."""

import contextlib
import socket
import ssl
import time
from collections.abc import Iterator

import httpx

from margay_mgmt.siem import formats
from margay_mgmt.siem.formats import Event
from margay_mgmt.siem.sender import TIMEOUT_SECONDS, Sender, Undelivered

_DEFAULT_PORT = 6514
# Under TLS 1.3 a receiver refuses a client certificate only after our handshake has returned.
_REFUSAL_SECONDS = 0.3


class SyslogSender(Sender):
    acknowledges = False
    _link: ssl.SSLSocket | None = None

    def send(self, feed: str, events: list[Event]) -> list[str]:
        frames = (
            formats.syslog_frame(feed, event, self.target.host_of(event), self._message(feed, event))
            for event in events
        )
        with self._failing():
            self._link = self._link or self._connect()
            self._link.sendall(b"".join(frames))
        return []

    def check(self) -> None:
        if self._link:
            with self._failing():
                _expect_open(self._link, 0)

    def settle(self) -> None:
        """A receiver that closes in answer has read everything. One that died with bytes unread resets."""
        self.check()
        if not (link := self._link):
            return
        with self._failing():
            link.settimeout(0)
            with contextlib.suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError, ssl.SSLEOFError):
                link.unwrap()
            link.settimeout(TIMEOUT_SECONDS)
            link.shutdown(socket.SHUT_WR)
            give_up = time.monotonic() + TIMEOUT_SECONDS
            while link.recv(4096):
                if time.monotonic() > give_up:
                    raise TimeoutError("the receiver does not close")
        self.close()

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._link = None

    def _message(self, feed: str, event: Event) -> str:
        return formats.cef_line(feed, event) if self.target.settings.format == "cef" else formats.json_line(event)

    def _connect(self) -> ssl.SSLSocket:
        url = httpx.URL(self.target.settings.url)
        host = url.raw_host.decode()
        with socket.create_connection((host, url.port or _DEFAULT_PORT), TIMEOUT_SECONDS) as plain:
            self._link = self.target.tls.wrap_socket(plain, server_hostname=host)
        _expect_open(self._link, _REFUSAL_SECONDS)
        return self._link

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError) as error:
            self.close()
            raise Undelivered(str(error)) from error


def _expect_open(link: ssl.SSLSocket, wait: float) -> None:
    link.settimeout(wait)
    with contextlib.suppress(ssl.SSLWantReadError, TimeoutError):
        if not link.recv(4096):
            raise ConnectionError("the receiver closed the connection")
    link.settimeout(TIMEOUT_SECONDS)
