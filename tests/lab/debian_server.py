"""A Debian 13 server: a scratch root in which systemd runs, with loopback for its whole network."""

import hashlib
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

from lab.process import REPOSITORY, Background, run, wait_for

ROOT_SCRIPT = REPOSITORY / "tests/install/debian-root.sh"
# An init, and the tests' tools. Nothing that Margay needs, but for the system's roots.
PACKAGES = ("systemd-sysv", "ca-certificates", "curl", "openssl", "mandoc", "iproute2")
APT = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", "--yes")
PATIENCE = 900
ORIGIN = "https://localhost:4433/"
CONSOLE = "https://localhost:8443"
PASSWORD = "at least twelve characters"


def fresh_root():
    """Kept for a month, as the image's is."""
    digest = hashlib.sha256(ROOT_SCRIPT.read_bytes() + repr(PACKAGES).encode()).hexdigest()[:12]
    cache = Path(os.environ["MARGAY_CACHE"]) / "install"
    root = cache / f"{time.strftime('%Y-%m')}-{digest}"
    if not (root / ".margay-scratch-root").exists():
        cache.mkdir(exist_ok=True)
        for old in cache.iterdir():
            run(ROOT_SCRIPT, "remove", old)
        run(ROOT_SCRIPT, "create", root, *PACKAGES, timeout=PATIENCE)
    return root


class DebianServer:
    def __init__(self, folder):
        self.root, self._log, self._boot = folder / "root", folder / "boot.log", None
        run("cp", "-a", fresh_root(), self.root, timeout=PATIENCE)
        self.put(REPOSITORY / "tests/install/origin.sh")
        self.prepare(*APT, "update")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.power_off()
        run(ROOT_SCRIPT, "remove", self.root)

    def put(self, file):
        shutil.copy(file, self.root / "srv")
        return f"/srv/{file.name}"

    def prepare(self, *command):
        """Before the boot, with this machine's network."""
        run(ROOT_SCRIPT, "run", self.root, *command, timeout=PATIENCE)

    def boot(self):
        self._boot = Background([ROOT_SCRIPT, "boot", self.root], self._log)

        def init():
            assert self._boot.process.poll() is None, self._log.read_text()
            for child in children_of(self._boot.pid):
                for pid, name in children_of(child).items():
                    if name == "systemd" and Path(f"/proc/{pid}/root/run/systemd/private").exists():
                        return pid

        self._init = wait_for(init, "systemd", interval=0.2)
        self.run("systemctl", "is-system-running", "--wait", check=False)

    def power_off(self):
        if self._boot and self._boot.process.poll() is None:
            # The end of the first process ends all the others.
            for child in children_of(self._boot.pid):
                for init in children_of(child):
                    os.kill(init, signal.SIGKILL)
            self._boot.process.wait(PATIENCE)

    def run(self, *command, check=True, stdin=""):
        """Its output, and unless it is checked, its errors too."""
        enter = ("nsenter", "--all", "--target", self._init, "env", "--ignore-environment")
        environment = ("HOME=/root", "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/sbin:/usr/bin")
        done = run(*enter, *environment, *command, check=check, stdin=stdin.encode(), timeout=PATIENCE)
        return (done.stdout if check else done.stdout + done.stderr).decode()

    def read(self, path):
        return (self.root / path.lstrip("/")).read_text()

    def write(self, path, text):
        (self.root / path.lstrip("/")).write_text(text)

    def wait_for(self, condition, what):
        try:
            return wait_for(condition, what, timeout=180, interval=1)
        except TimeoutError as error:
            error.add_note(self.run("journalctl", "--no-pager", "--lines=60", check=False))
            raise

    def start_origin(self):
        """The system trusts its root, as it would a public origin's."""
        self.run("systemd-run", "--unit=origin", "/srv/origin.sh", "/srv/origin", "4433")
        self.wait_for((self.root / "srv/origin/root.pem").exists, "the origin")
        self.run("cp", "/srv/origin/root.pem", "/usr/local/share/ca-certificates/origin.crt")
        self.run("update-ca-certificates")

    def wait_healthy(self, state):
        health = ("curl", "-sS", "-w", " %{http_code}", "--cacert", f"{state}/mgmt/web/cert.pem")
        self.wait_for(lambda: self.run(*health, f"{CONSOLE}/api/v1/health", check=False).endswith(" 200"), "health")

    def set_up(self, state):
        self.wait_healthy(state)
        (code,) = re.findall(r"\w{4}(?:-\w{4}){3}", self.run("margay-stack", "--state", state, "--reset-admin"))
        answers = f"{code}\n{PASSWORD}\n{PASSWORD}\n"
        self.run("margayctl", "setup", CONSOLE, "--ca", f"{state}/mgmt/web/cert.pem", stdin=answers)
        return code

    def ctl(self, *words):
        return json.loads(self.run("margayctl", "--json", *words))

    def decrypt_a_request(self, state):
        """The client trusts Margay's CA alone. Returns once the API shows the flow."""

        def flows():
            return self.ctl("flows", "search", "action:inspect", "localhost")["items"]

        before = len(flows())
        trust = ("--cacert", f"{state}/ca.pem", "--capath", "/nonexistent")
        assert "s_server" in self.run("curl", "-sS", "--proxy", "http://127.0.0.1:3128", *trust, ORIGIN)
        self.wait_for(lambda: len(flows()) == before + 1, "the flow in the API")


def children_of(pid):
    """Their ids and names."""
    lines = run("ps", "--no-headers", "-o", "pid,comm", "--ppid", pid, check=False).stdout.decode().splitlines()
    return {int(line.split()[0]): line.split()[1] for line in lines}
