"""Everything that `make run` starts, through the real launcher."""

import contextlib
import json
import os
import re
import shlex
import signal
import ssl
import sys
from pathlib import Path

import httpx

from lab.daemon import MARGAYD, Daemon
from lab.process import DEADLINE, REPOSITORY, run, wait_for

ADMINISTRATOR = "admin"
PASSWORD = "correct horse battery staple"
# The imports and initdb take long on a loaded machine.
START_DEADLINE = 8 * DEADLINE


class Stack(Daemon):
    """A `Daemon` too, with the same settings and helpers. `ca` is the proxy's CA, and `certificate` is nginx's."""

    def __init__(
        self,
        folder,
        config=None,
        flags=(),
        *,
        webui=None,
        listen="127.0.0.1:0",
        env=None,
        system_socket=None,
        **options,
    ):
        self._launcher_flags = ["--listen", listen, "--no-fsync", *(["--webui", webui] if webui else [])]
        self._launcher_flags += ["--system-socket", system_socket] if system_socket else []
        self._clients, self._admin = [], None
        env = {"PYTHONPATH": str(REPOSITORY / "src/mgmt-api")} | (env or {})
        super().__init__(folder, config, flags, env=env, **options)
        self.certificate = self.state / "mgmt/web/cert.pem"

    def command(self, flags):
        launcher = [sys.executable, "-m", "margay_mgmt.stack", "--state", self.state, "--margayd", MARGAYD]
        return [*launcher, *self._launcher_flags, "--", "--config", self.config_file, *flags]

    def wait_ready(self):
        wait_for(lambda: self.process.poll() is not None or "margay: ready" in self.output(), "it", START_DEADLINE)
        assert self.process.poll() is None, self.report()
        self.url = re.search(r"Address: +(\S+)", self.output())[1]
        code = re.search(r"Set-up code: +(\S+)", self.output())
        self.setup_code = code and code[1]
        return self

    def client(self, local_address=None, **options):
        """An anonymous httpx client that takes paths below /api/v1."""
        tls = ssl.create_default_context(cafile=self.certificate)
        transport = httpx.HTTPTransport(verify=tls, local_address=local_address)
        options = {"base_url": f"{self.url}/api/v1", "timeout": 2 * DEADLINE, "trust_env": False} | options
        self._clients.append(httpx.Client(transport=transport, **options))
        return self._clients[-1]

    def signed_in(self, name=ADMINISTRATOR, password=PASSWORD, **options):
        """A client with a new session. If the box has no user yet, this one becomes its administrator."""
        client = self.client(**options)
        credentials = {"name": name, "password": password}
        if self.setup_code and not self._admin:
            # It is refused if the test has done the set-up itself.
            self._admin = client.post("/setup", json={"code": self.setup_code, **credentials}).is_success
        session = client.post("/session", json=credentials)
        assert session.is_success, session.text
        client.headers["X-Margay-CSRF"] = session.json()["csrf"]
        return client

    def served(self):
        """The certificate that a new connection is shown, as DER."""
        url = httpx.URL(self.url)
        return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((url.host, url.port)))

    def wait_serving(self, certificate):
        """After a reload, nginx's old worker goes on accepting beside the new one for a tenth of a second or more."""

        def accepting():
            workers = run("ps", "--no-headers", "-ww", "-o", "args", "--ppid", self.pid("nginx"), check=False).stdout
            return sum(b"shutting down" not in worker for worker in workers.splitlines())

        wait_for(lambda: self.served() == certificate and accepting() == 1, "nginx to serve only that certificate")

    def pid(self, name):
        """Of postgres, api, jobs, nginx or margayd. The launcher's own is `process.pid`."""
        return json.loads((self.state / "mgmt/stack.json").read_text())["pids"][name]

    def kill(self, name):
        """The launcher restarts it; `wait_healthy` waits for that."""
        pid = self.pid(name)
        os.killpg(pid, signal.SIGKILL)
        wait_for(lambda: not is_running(pid), f"{name} to die")
        self._listeners = None

    @contextlib.contextmanager
    def outage(self, *names):
        """Kills the programs, and keeps the launcher from restarting them until the block ends."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            for name in names:
                self.kill(name)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def wait_healthy(self):
        client = self.client()

        def is_healthy():
            with contextlib.suppress(httpx.TransportError):
                names = ("postgres", "api", "jobs", "nginx", "margayd")
                return all(is_running(self.pid(name)) for name in names) and client.get("/health").is_success

        wait_for(is_healthy, "every program to be back", START_DEADLINE)

    def stop(self, timeout=2 * DEADLINE):
        for client in self._clients:
            client.close()
        return super().stop(timeout)

    def report(self):
        logs = sorted(self.state.glob("mgmt/logs/*.log"))
        return "\n".join([super().report(), *(f"{log.name}:\n{log.read_text()[-3000:]}" for log in logs)])


class ApplianceStack(Stack):
    """As an appliance starts it: without a daemon, and with an API that is not root."""

    def command(self, flags):
        launcher = [sys.executable, "-m", "margay_mgmt.stack", "--state", self.state, "--no-daemon"]
        needed = [Path(sys.prefix), Path(sys.base_prefix), REPOSITORY, self.folder.parent]
        return [*with_open_way_to(needed), *launcher, *self._launcher_flags]


def with_open_way_to(folders):
    """Goes before a command. In its own mount namespace, open folders stand in for private ones above these."""
    folders = [folder.resolve() for folder in folders]
    on_the_way = {step for folder in folders for step in (folder, *folder.parents)}
    steps = ["umask 022"]
    for private in sorted(step for step in on_the_way if not step.stat().st_mode & 0o001):
        where = shlex.quote(str(private))
        steps += [f"cd {where}", f"mount -t tmpfs -o mode=755 none {where}"]
        for child in sorted(step for step in on_the_way if step.parent == private):
            name, target = shlex.quote(f"./{child.name}"), shlex.quote(str(child))
            steps += [f"mkdir {target}", f"mount --no-canonicalize --rbind {name} {target}"]
    return ["unshare", "--mount", "sh", "-ec", "\n".join([*steps, "cd /", 'exec "$@"']), "sh"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
