"""nginx: TLS, the console's files, and the way to the API."""

import contextlib
import os
import shutil
import signal
import socket
import ssl
import subprocess
from dataclasses import replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from margay_mgmt.core.paths import HeldFolder, write_whole
from margay_mgmt.core.problems import MEDIA_TYPE, Problem
from margay_mgmt.core.web import CLIENT_HEADER, LOAN_PREFIX, LOANS, SERVED, SOCKET, UPLOADED
from margay_mgmt.stack import certificate
from margay_mgmt.stack.forked import Copy
from margay_mgmt.stack.listener import Listener
from margay_mgmt.stack.programs import Account, CannotStart, Program, hand_over
from margay_mgmt.stack.supervisor import say

# The next after those of margayd's roles. Like them, it needs no entry in the password file.
ACCOUNT = Account(60805, 60805)
# By the statuses that nginx gives its own errors.
PROBLEMS = {
    "400 411 412 416 501 505": Problem(400, "bad_request", "The request is not valid HTTP, or cannot be met."),
    "403 404": Problem(404, "not_found", "Nothing is here. The API is under /api/v1."),
    "405": Problem(405, "method_not_allowed", "This address does not take that method."),
    "413": Problem(413, "too_large", "The body is too large."),
    "414": Problem(414, "uri_too_long", "The address may be 32 KiB."),
    "494": Problem(431, "headers_too_large", "A header may be 32 KiB."),
    "497": Problem(400, "https_required", "This port speaks HTTPS."),
    "500": Problem(500, "internal_error", "nginx failed. Its log has the cause."),
    "502 504": Problem(503, "api_unavailable", "The API does not answer. Traffic is not affected."),
}


class Nginx:
    """The launcher holds the listener, so nginx never needs root and a restart refuses no connection."""

    def __init__(self, folder: Path, listener: Listener, console: Path | None) -> None:
        search_path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/usr/local/sbin"])
        if not (nginx := shutil.which("nginx", path=search_path)):
            raise CannotStart("nginx is not installed")
        if console and not (console / "index.html").is_file():
            raise CannotStart(f"--webui: {console} has no index.html")

        self._folder, self._listener = folder, listener
        self._account = ACCOUNT if os.geteuid() == 0 else None
        folder.mkdir(mode=0o700, exist_ok=True)
        hand_over(folder / "temp", self._account)
        # nginx ends if it cannot write this, as on a full disk. Nothing reads it.
        (folder / "temp/nginx.pid").unlink(missing_ok=True)
        (folder / "temp/nginx.pid").symlink_to(os.devnull)
        certificate.ensure(folder / "cert.pem", folder / "key.pem", listener.host)
        self._share("cert.pem", "key.pem")
        if self._account:
            os.chown(folder, 0, self._account.gid)
            folder.chmod(0o751)  # the API reads what is served
        self._held, self._site = HeldFolder(folder), HeldFolder(console) if console else None
        self.program = Program(
            "nginx",
            [nginx, "-e", "stderr", "-p", self._held.path, "-c", self._held.path / "nginx.conf"],
            account=self._account,
            descriptors=[listener.socket.fileno(), self._held.fd, *([self._site.fd] if self._site else [])],
            environment={"NGINX": f"{listener.socket.fileno()};"},  # as when nginx hands its sockets to a new binary
        )
        self._upload = folder.parent / UPLOADED
        self._upload_seen = _stamp(self._upload)
        self._publish(self._configure())

    def take_loans_from(self, api: Account | None) -> None:
        """Makes the folder in which the API puts what nginx is to send. Without it, the API sends that itself."""
        with contextlib.suppress(OSError):
            (loans := self._folder / LOANS).mkdir(mode=0o700, exist_ok=True)
            if self._account:
                os.chown(loans, api.uid if api else 0, self._account.gid)
                loans.chmod(0o710)

    def follow_upload(self, master: subprocess.Popen[bytes] | Copy) -> None:
        """Has nginx reload if the API has stored or removed a certificate. No connection is refused meanwhile."""
        if (stamp := _stamp(self._upload)) != self._upload_seen:
            self._upload_seen = stamp
            chain = self._configure()
            master.send_signal(signal.SIGHUP)
            self._publish(chain)

    def reaches_the_api(self) -> bool:
        """An API that misses the daemon counts: the console is needed most when the dataplane is broken."""
        host, port = self._listener.host, self._listener.port
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        # The listener is ours and nothing secret is sent, so whom the certificate names does not matter.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        try:
            with socket.create_connection((host, port), timeout=10) as plain, tls.wrap_socket(plain) as link:
                link.sendall(b"GET /api/v1/health HTTP/1.0\r\nHost: localhost\r\n\r\n")
                with link.makefile("rb") as stream:
                    reply = stream.read(8192)
        except OSError:
            return False
        return reply.startswith(b"HTTP/1.1 200") or b"urn:margay:problem:unhealthy" in reply

    def _configure(self) -> list[x509.Certificate]:
        """With the uploaded certificate if nginx takes it, so that a bad one shuts nobody out. Returns the chain."""
        try:
            if content := certificate.read_upload(self._upload):
                self._write(UPLOADED, content)
                chain = self._use(UPLOADED, UPLOADED)
                self._test_configuration()
                return chain
        except (OSError, ValueError) as error:
            say(f"margay: the uploaded certificate is not used: {error}")
        (self._folder / UPLOADED).unlink(missing_ok=True)
        return self._use("cert.pem", "key.pem")

    def _use(self, chain: str, key: str) -> list[x509.Certificate]:
        site = self._site.path if self._site else None
        self._write("nginx.conf", _configuration(self._held.path, self._listener.address, site, chain, key).encode())
        self.certificate_file = self._folder / (SERVED if chain == key else chain)
        return x509.load_pem_x509_certificates((self._folder / chain).read_bytes())

    def _test_configuration(self) -> None:
        test = replace(self.program, command=[*self.program.command, "-t", "-q"]).start(stderr=subprocess.PIPE)
        _, errors = test.communicate()
        if test.returncode != 0:
            raise ValueError(errors.decode(errors="replace").strip())

    def _publish(self, chain: list[x509.Certificate]) -> None:
        self.fingerprint = chain[0].fingerprint(SHA256()).hex(":").upper()
        self._write(SERVED, b"".join(one.public_bytes(Encoding.PEM) for one in chain), mode=0o644)

    def _write(self, name: str, content: bytes, mode: int = 0o640) -> None:
        """An unchanged file is left alone, for the sake of a full disk."""
        file = self._folder / name
        if not file.exists() or file.read_bytes() != content:
            write_whole(file, content, mode=mode)
        self._share(name, mode=mode)

    def _share(self, *names: str, mode: int = 0o640) -> None:
        if self._account:
            for name in names:
                os.chown(self._folder / name, 0, self._account.gid)
                (self._folder / name).chmod(mode)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        found = file.lstat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_mtime_ns


def _configuration(folder: Path, address: str, console: Path | None, chain: str, key: str) -> str:
    values = {
        "folder": str(folder),
        "socket": SOCKET,
        "loans": LOANS,
        "loan_prefix": LOAN_PREFIX,
        "certificate": chain,
        "key": key,
        "address": address,
        "client_header": CLIENT_HEADER,
        "problems": "\n".join(_error_page(statuses, problem) for statuses, problem in PROBLEMS.items()),
        "console": _console(console) if console else "return 404;",
    }
    text = Path(__file__).with_name("nginx.conf").read_text()
    for name, value in values.items():
        text = text.replace(f"@{name}@", value)
    return text


def _console(folder: Path) -> str:
    """Any other address is a view of the console, but a missing script must not be answered with a page."""
    return f'root "{folder}"; try_files $uri /index.html =404; location /assets/ {{ try_files $uri =404; }}'


def _error_page(statuses: str, problem: Problem) -> str:
    page = f"/_problem/{problem.code}"
    return (
        f"        error_page {statuses} ={problem.status} {page};\n"
        f"        location = {page} {{ internal; client_max_body_size 0; default_type {MEDIA_TYPE}; "
        f"return 200 '{problem.body()}'; }}"
    )
