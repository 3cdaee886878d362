"""An office's worth of real clients, each on a loopback address of its own, that use the explicit proxy."""

import contextlib
import math
import random
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .origins import LARGEST, TIMEOUT, Origins
from .sites import HOME, PINNED, SITES, STREAM, Kind, Site

FLOWS_PER_SECOND = 2.0
MOST_OPEN_FLOWS = 32
GO_CLIENT = Path(__file__).parents[1] / "lab/programs/fetch.go"


@dataclass(frozen=True)
class Device:
    address: str
    tls: ssl.SSLContext


class Traffic:
    def __init__(self, origins: Origins, proxy: str, ca: Path) -> None:
        self._origins, self._proxy = origins, proxy
        # A managed device trusts the public roots too, and needs them where it is bypassed.
        self._roots = origins.roots_file.with_name("device-roots.pem")
        self._roots.write_bytes(origins.roots_file.read_bytes() + ca.read_bytes())
        self._go_client: Path | None = None
        browser = _context(self._roots, ["h2", "http/1.1"])
        script = _context(self._roots, ["http/1.1"], ciphers="ECDHE+AESGCM")
        dated = _context(self._roots, [], newest=ssl.TLSVersion.TLSv1_2)
        self._pinning = _context(origins.roots_file, ["h2", "http/1.1"], ciphers="ECDHE+CHACHA20:ECDHE+AESGCM")
        self._without_ca = Device("127.10.9.23", _context(origins.roots_file, ["http/1.1"]))
        self._devices = [
            *(Device(f"127.10.1.{host}", browser) for host in range(11, 120, 4)),
            *(Device(f"127.10.2.{host}", script) for host in range(5, 11)),
            *(Device(f"127.10.3.{host}", dated) for host in (40, 41, 44)),
        ]
        random.Random(0).shuffle(self._devices)

    @contextlib.contextmanager
    def building_go_client(self, folder: Path) -> Iterator[None]:
        """If Go is installed. From 1.24 on it offers a post-quantum key, as Python does only with OpenSSL 3.5."""
        if not shutil.which("go"):
            yield
            return
        command: list[str | Path] = ["go", "build", "-o", folder / "fetch", GO_CLIENT]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as build:

            def await_it() -> None:
                if build.wait() == 0:
                    self._go_client = folder / "fetch"

            threading.Thread(target=await_it, daemon=True).start()
            try:
                yield
            finally:
                build.send_signal(signal.SIGINT)  # or it would make the folder again once that is deleted

    def one_of_each(self) -> None:
        """Every site and kind of client, and enough refusals for the daemon to make its suggestions."""
        for number, site in enumerate(site for site in SITES if site not in (STREAM, PINNED)):
            self._fetch(self._devices[number], site)
        for _ in range(3):
            self._fetch(Device(self._devices[0].address, self._pinning), PINNED)
            self._fetch(self._without_ca, HOME)

    def run(self, stopping: threading.Event) -> None:
        """Visits arrive at random, at a rate that swells and ebbs."""
        room = threading.Semaphore(MOST_OPEN_FLOWS)

        def visit() -> None:
            try:
                self._visit()
            finally:
                room.release()

        while True:
            now = time.monotonic()
            rate = FLOWS_PER_SECOND * (1 + 0.4 * math.sin(now / 70) + 0.2 * math.sin(now / 23))
            if stopping.wait(random.expovariate(rate)):
                return
            if room.acquire(blocking=False):
                threading.Thread(target=visit, daemon=True).start()

    def _visit(self) -> None:
        [site] = random.choices(SITES, [site.popularity for site in SITES])
        [device] = random.choices(self._devices, [1 / (rank + 3) for rank in range(len(self._devices))])
        is_ordinary = site.kind is Kind.GOOD and site is not STREAM
        luck = random.random()
        if site is PINNED:
            self._fetch(Device(random.choice(self._devices[:3]).address, self._pinning), site)
        elif is_ordinary and luck < 0.015:
            self._fetch(self._without_ca, site)
        elif is_ordinary and luck < 0.04:
            options = ["--interface", device.address, "--proxy", f"http://{self._proxy}", "--noproxy", ""]
            _run("curl", "--disable", *options, "--cacert", self._roots, self._url(site))
        elif is_ordinary and luck < 0.14 and self._go_client:
            _run(self._go_client, f"http://{self._proxy}", self._roots, self._url(site))
        else:
            self._fetch(device, site)

    def _url(self, site: Site) -> str:
        return f"https://{site.name}:{self._origins.port(site)}/{_size(site)}"

    def _fetch(self, device: Device, site: Site) -> None:
        """Many are meant to fail, and the flow log says why."""
        host, _, port = self._proxy.rpartition(":")
        target = f"{site.name}:{self._origins.port(site)}"
        request = f"/{_size(site)} HTTP/1.1\r\nHost: {target}\r\nConnection: close\r\n\r\n"
        source = (device.address, 0)
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), TIMEOUT, source) as link:
            if site.kind is Kind.PLAIN:
                _download(link, f"GET http://{target}{request}")
                return
            link.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
            if link.recv(4096).startswith(b"HTTP/1.1 200"):
                with device.tls.wrap_socket(link, server_hostname=site.name) as tls:
                    _download(tls, f"GET {request}")
                    tls.unwrap()


def _context(
    ca: Path, protocols: list[str], ciphers: str = "", newest: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca)
    context.maximum_version = newest
    if protocols:
        context.set_alpn_protocols(protocols)
    if ciphers:
        context.set_ciphers(ciphers)
    return context


def _size(site: Site) -> int:
    spread = 0.3 if site is STREAM else 0.9
    return min(int(site.kilobytes * 1000 * random.lognormvariate(0, spread)), LARGEST)


def _download(link: socket.socket, request: str) -> None:
    link.sendall(request.encode())
    while link.recv(1 << 16):
        pass


def _run(*command: str | Path) -> None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=TIMEOUT, check=False)
