"""An appliance's tree in a folder, for margay-system. Scripts that record their arguments stand in for the programs
that would reboot the host, set its clock or resize its file systems."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path

from lab.daemon import MARGAYD
from lab.process import DEADLINE, REPOSITORY, Background, run
from margay_system.paths import Paths

FIRMWARE = REPOSITORY / "target/debug/margay-firmware"
STAND_INS = ("date", "systemctl", "partx", "resize2fs", "fstrim", "chronyd", "busybox")
PLATFORM = "debian-amd64"
MIB = 1 << 20
BUILT = 1_780_000_000
PLUG_IN = """set -e; mount -t tmpfs tmpfs /run; mount -t sysfs sysfs /sys
ip link add eth0 type veth peer name far0; ip link set far0 up; exec "$@"
"""
TABLE = """label: gpt
size=1MiB, name=margay-esp
size=8MiB, name=margay-a
size=8MiB, name=margay-b
size=1MiB, name=margay-cfg
size=4MiB, name=margay-data
"""


class ScratchBox:
    """Freshly flashed, and running 1.0.0 from slot a."""

    def __init__(self, root):
        self.root, self.paths = Path(root), Paths(Path(root))
        self.disk, self.console, self.keys = self.root / "dev/disk", self.root / "dev/ttyS0", self.root / "keys"
        self.entries = self.root / "boot/efi/loader/entries"
        for folder in ("cfg", "data", "var/run/margay"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        self.write("sys/class/tty/console/active", "tty0 ttyS0\n")
        self.write("dev/ttyS0", "")
        self.write("calls", "")
        self.run_as("a", "1.0.0")
        for name in STAND_INS:
            self.stand_in(name)
        (self.root / "bin/margayd").symlink_to(MARGAYD)
        (self.root / "bin/margay-firmware").symlink_to(FIRMWARE)
        (self.root / "bin/sfdisk").symlink_to(shutil.which("sfdisk"))
        self.env = {"PATH": f"{self.root}/bin:{os.environ['PATH']}", "PYTHONPATH": str(REPOSITORY / "src/system")}

        with self.disk.open("wb") as disk:
            disk.truncate(24 * MIB)
        self.write("table", TABLE)
        run("sh", "-c", 'sfdisk --quiet "$0" < "$1"', self.disk, self.root / "table")
        run(FIRMWARE, "keygen", "--out", self.keys)
        shutil.copy(self.keys / "signing.pub", self.paths.etc / "firmware-trust.pub")
        entry = "title Margay\nsort-key margay\nversion 1\nlinux /margay/a/linux\noptions margay.slot=a\n"
        self.write(self.entries / "margay-a.conf", entry)

    def write(self, name, text):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def stand_in(self, name, script=""):
        (self.root / "bin" / name).unlink(missing_ok=True)
        self.write(f"bin/{name}", f'#!/bin/sh\necho "{name} $*" >> {self.root}/calls\n{script}\n').chmod(0o755)

    def calls(self, name):
        return [line for line in (self.root / "calls").read_text().splitlines() if line.split()[0] == name]

    def run_as(self, slot, version):
        self.write("proc/cmdline", f"quiet margay.slot={slot}\n")
        release = {"format": 1, "version": version, "platform": PLATFORM, "built": BUILT}
        self.write(self.paths.release, json.dumps(release))

    def restart_into(self, slot, version):
        """Does what the boot loader and a new boot would."""
        for entry in self.entries.glob("*+1.conf"):
            entry.rename(str(entry).replace("+1.conf", "+0-1.conf"))
        self.run_as(slot, version)
        shutil.rmtree(self.paths.run)
        if self.paths.trial.exists():
            self.paths.trial.write_text(json.dumps(json.loads(self.paths.trial.read_text()) | {"boot_id": "earlier"}))
        self.boot()

    def bundle(self, version="2.0.0"):
        parts = {"kernel": {"offset": 0, "length": 512}, "initrd": {"offset": 512, "length": 512}}
        trailer = b"MARGAY SLOT\n" + json.dumps({"format": 1, "options": "quiet"} | parts).encode()
        image, out = self.root / "image", self.root / f"{version}.mfw"
        image.write_bytes(os.urandom(4 * MIB) + trailer.ljust(4096, b"\0"))
        naming = ["--version", version, "--platform", PLATFORM]
        run(FIRMWARE, "pack", "--key", self.keys / "signing.key", "--image", image, *naming, "--out", out)
        return out.read_bytes()

    def own_network(self):
        """Goes before the one command that is still to run, which then has a network to itself, with the port eth0."""
        self.write("own-network", "")
        return ["unshare", "--net", "--mount", "--uts", "sh", "-c", PLUG_IN, "sh"]

    def command(self, name):
        return [sys.executable, "-m", "margay_system", name, "--root", self.root]

    def boot(self):
        """What it logged."""
        return run(*self.command("boot"), env=self.env).stderr.decode()

    def serve(self, prefix=()):
        agent = Background([*prefix, *self.command("serve")], self.root / "agent.log", self.env)
        agent.wait_until(self._answers, "the agent")
        return agent

    def connect(self):
        # A path through the held folder stays under the length limit of a socket's address.
        folder, link = os.open(self.paths.run, os.O_RDONLY), socket.socket(socket.AF_UNIX)
        try:
            link.connect(f"/proc/self/fd/{folder}/system.sock")
        except OSError:
            link.close()
            raise
        finally:
            os.close(folder)
        link.settimeout(DEADLINE)
        return link

    def ask(self, op, body=b"", **fields):
        return self.exchange(json.dumps({"op": op, **fields}).encode() + b"\n" + body)

    def exchange(self, request):
        with self.connect() as link, link.makefile("rb") as replies:
            try:
                link.sendall(request)
                link.shutdown(socket.SHUT_WR)
            except (BrokenPipeError, ConnectionResetError):
                pass  # an early refusal
            return json.loads(replies.readline())

    def install(self, bundle, **fields):
        return self.ask("firmware_install", bundle, **{"length": len(bundle)} | fields)

    def notices(self):
        return {notice["kind"]: notice["detail"] for notice in self.ask("status")["notices"]}

    def _answers(self):
        try:
            return self.ask("firmware_progress")["ok"]
        except OSError:
            return False
