"""An image of the appliance in QEMU, seen as its owner sees it: by the serial console, the API and four ports."""

import contextlib
import re
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx

from lab.drafting import ok
from lab.qemu import Machine
from lab.qemu_network import Segment
from lab.stream import set_up

ADMINISTRATOR = {"name": "admin", "password": "correct horse battery staple"}
# For an emulated processor on a loaded host. Only a failing test waits this long.
BOOT_DEADLINE, REQUEST_DEADLINE = 720, 180
# Guests run ahead of the host, so that a time which they kept cannot be mistaken for that of the build.
CLOCK_LEAD = timedelta(hours=6)
# An emulated processor is several times faster at this than at AES. Python cannot choose among TLS 1.3's ciphers.
CHEAP_TLS = {"version": "1.2", "ciphers": "ECDHE+CHACHA20"}
FIRST_BANNER = (
    r"Address: +(?P<address>https://\S+)\s+SHA-256: +(?P<sha256>\S+)\s+"
    r"Set-up code: +(?P<setup_code>\S+)\s+Version: +(?P<version>[^\n]+)\n"
)


@dataclass
class Banner:
    address: str
    sha256: str
    setup_code: str
    version: str


class Guest(Machine):
    """`api` is a client that takes paths below /api/v1, and trusts the certificate that the banner named."""

    def __init__(self, folder, image, extra_bytes):
        self.management, self.inside, self.outside, self.monitor = networks = [Segment(number) for number in range(4)]
        super().__init__(folder, image, extra_bytes, networks)
        self.https = self.management.forward(self.management.lease, 443)
        self.api = self.banner = self.certificate = None

    def __exit__(self, *_):
        if self.api:
            self.api.close()
        super().__exit__()

    def power_on(self, clock=None):
        super().power_on(clock or datetime.now(UTC) + CLOCK_LEAD)

    def meet(self, since=0):
        """Waits for the banner of a box that is not set up, and for its API."""
        self.banner = Banner(**self.wait_console(FIRST_BANNER, since, BOOT_DEADLINE).groupdict())
        self.certificate = self.wait_until(self._served_certificate, "HTTPS", BOOT_DEADLINE)
        if self.api:
            self.api.close()
        self.api = self.client()
        self.wait_healthy()

    def client(self):
        tls = set_up(ssl.create_default_context(cadata=self.certificate), **CHEAP_TLS)
        tls.check_hostname = False
        url = "https://{}:{}/api/v1".format(*self.https)
        # A connection that was kept open would not notice a reboot.
        limits = httpx.Limits(max_keepalive_connections=0)
        return httpx.Client(base_url=url, verify=tls, trust_env=False, limits=limits, timeout=REQUEST_DEADLINE)

    def set_up(self):
        """From here on `api` has a token of the administrator's, which outlasts reboots."""
        ok(self.api.post("/setup", json={"code": self.banner.setup_code, **ADMINISTRATOR}))
        csrf = {"X-Margay-CSRF": ok(self.api.post("/session", json=ADMINISTRATOR))["csrf"]}
        token = ok(self.api.post("/tokens", json={"name": "image tests"}, headers=csrf))["secret"]
        self.api.cookies.clear()
        self.api.headers["Authorization"] = f"Bearer {token}"

    def get(self, path, **query):
        return ok(self.api.get(path, params=query))

    def wait_api(self, path, wanted, what, timeout=REQUEST_DEADLINE):
        """The first answer that is wanted. Until then the API may be down."""

        def answer():
            with contextlib.suppress(httpx.TransportError):
                reply = self.api.get(path, timeout=httpx.Timeout(30, connect=10))
                return reply.is_success and wanted(reply.json()) and reply.json()

        return self.wait_until(answer, what, timeout, interval=2)

    def wait_healthy(self):
        self.wait_api("/health", bool, "the API to be healthy", BOOT_DEADLINE)

    def wait_release(self, version, slot, since):
        """Until a banner after that place on the console names it. Returns the place after the banner."""
        return since + self.wait_console(re.escape(f"Version: {version} (slot {slot}"), since, BOOT_DEADLINE).end()

    def upload(self, pieces, length):
        headers = {"Content-Length": str(length), "Content-Type": "application/octet-stream"}
        return self.api.put("/firmware", content=pieces, headers=headers, timeout=BOOT_DEADLINE)

    def install(self, bundle):
        return self.upload(pieces_of(bundle), bundle.stat().st_size)

    def reboot(self):
        """Returns the console's place before it."""
        place = len(self.console())
        ok(self.api.post("/system/reboot"))
        return place

    def slots(self):
        return {slot["name"]: (slot["version"], slot["state"]) for slot in self.get("/firmware")["slots"]}

    def data_disk(self):
        return next(disk for disk in self.get("/system")["disks"] if "data" in disk["name"])

    def wait_alarm(self, kind, mentioning=""):
        def is_up(page):
            return any(alarm["kind"] == kind and mentioning in alarm["detail"] for alarm in page["items"])

        self.wait_api("/alarms", is_up, f"the alarm {kind} {mentioning}")

    def answer(self, prompt, line, since):
        """Types a line once the console shows the prompt. Returns the place after the prompt."""
        place = since + self.wait_console(prompt, since, REQUEST_DEADLINE).end()
        self.type_line(line)
        return place

    def _served_certificate(self):
        with contextlib.suppress(OSError):
            return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(self.https, timeout=10))


def pieces_of(path):
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            yield piece
