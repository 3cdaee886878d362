"""The system agent's network, in network, mount and UTS namespaces of its own. Needs root.

office eth0 <-> eth0  box  eth1 <-> eth0 client
office eth1 <-> eth3       eth2 <-> eth0 origin
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from lab.daemon import Daemon, merge
from lab.network import FAMILIES, Network, assign
from lab.process import REPOSITORY, Background, wait_for
from margay_system.settings import SettingsError

AGENT = [sys.executable, Path(__file__).parent / "programs/network_agent.py"]
CABLES = {
    "eth0": ("office", "eth0"),
    "eth1": ("client", "eth0"),
    "eth2": ("origin", "eth0"),
    "eth3": ("office", "eth1"),
}
CHRONY = Path(os.environ.get("MARGAY_CACHE", Path.home() / ".cache/margay"), "chrony/usr/sbin")
ENVIRONMENT = {"PYTHONPATH": str(REPOSITORY / "src/system"), "PATH": f"{os.environ['PATH']}:{CHRONY}"}
OFFICE, OFFICE6, OTHER_OFFICE = "10.77.0.1", "fd77::1", "10.77.3.1"
# It waits for its ports. The mounts are private, so the machine's own files stay as they are.
POWER_ON = """
mount -t tmpfs none /run/netns
mount --bind "$0/var/run/margay/resolv.conf" /etc/resolv.conf
touch "$0/own-network"
echo powered; read -r _
exec "$@" "$0"
"""


class Site(Network):
    """What the box is cabled to."""

    nodes = ("office", "client", "origin")

    def _wire(self):
        """The cables come with the box."""

    def plug_in(self, pid):
        for port, (node, end) in CABLES.items():
            self.ip(node, f"link add {end} up type veth peer name {port} netns {pid}")
        own = {"eth0": [f"{OFFICE}/24", f"{OFFICE6}/64"], "eth1": [f"{OTHER_OFFICE}/24"]}
        self.ip("office", *(f"address add {address} dev {end}" for end in own for address in own[end]))
        for family in FAMILIES:
            self.ip("client", *assign(family, "eth0", family.client), f"route add default via {family.box}")
            self.ip("origin", *assign(family, "eth0", family.origin), f"route add default via {family.box_uplink}")

    def unplug(self):
        for node, end in CABLES.values():
            with contextlib.suppress(RuntimeError):
                self.ip(node, f"link delete {end}")


class Appliance:
    def __init__(self, root, site):
        self.root, self.site, self.run_folder = root, site, root / "var/run/margay"

    def __enter__(self):
        self.run_folder.mkdir(parents=True)
        (self.run_folder / "resolv.conf").touch()
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-ec", POWER_ON, self.root, *AGENT]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.agent = Background(command, self.root / "agent.log", ENVIRONMENT, **pipes)
        assert self.agent.process.stdout.readline() == "powered\n", self.agent.output()
        self.site.plug_in(self.agent.pid)
        print(file=self.agent.process.stdin)
        self.enter = ["nsenter", f"--target={self.agent.pid}", "--net", "--mount", "--uts"]
        self.call("settings")
        return self

    def __exit__(self, *_):
        self.agent.stop()
        for name in ("DHCP", "NTP"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.killpg(self.client_pid(name), signal.SIGKILL)
        self.site.unplug()
        (self.root / "own-network").unlink()
        shutil.rmtree(self.run_folder)
        assert "Traceback" not in self.agent.output(), self.agent.output()

    def reboot(self):
        self.__exit__()
        self.__enter__()

    def call(self, method, *arguments):
        print(json.dumps([method, arguments]), file=self.agent.process.stdin)
        line = self.agent.process.stdout.readline()
        assert line, self.agent.output()
        if "refusal" in (reply := json.loads(line)):
            raise SettingsError(*reply["refusal"])
        return reply["result"]

    def change(self, changes, confirm_seconds=None):
        now = self.call("settings")
        settings = merge(now["settings"], changes, keep_none=True)
        return self.call("apply_settings", settings, now["serial"], confirm_seconds)

    def ports(self):
        return {port["name"]: port for port in self.call("ports")}

    def client_pid(self, name):
        return json.loads((self.run_folder / f"network/{name}.json").read_text())["pid"]

    def run(self, *command, inside=False):
        """In management's stack, or `inside` the dataplane's."""
        words = [*self.enter, *(["nsenter", "--net=/run/netns/margay"] if inside else []), *command]
        return subprocess.run(words, capture_output=True, text=True, check=True, timeout=30).stdout

    @contextlib.contextmanager
    def management(self):
        """Moves the calling thread into management's stack."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.agent.pid}/ns/net") as target:
            os.setns(target, os.CLONE_NEWNET)
            try:
                yield
            finally:
                os.setns(home, os.CLONE_NEWNET)

    def daemon(self, config, roots):
        (self.root / "data").mkdir(exist_ok=True)
        options = {"state": self.root / "data/state", "prefix": [*self.enter, *AGENT, self.root], "env": ENVIRONMENT}
        return Daemon(self.root / "daemon", {"workers": 1, "mirror": {"pcap": None}} | config, roots=roots, **options)

    def wait_redirecting(self, expected=True):
        def follows():
            return ("tproxy" in self.run("nft", "list", "ruleset", inside=True)) == expected

        wait_for(follows, "the firewall to follow the daemon")
        # The tick that loaded the rules holds the lock until it is done.
        self.run("flock", self.run_folder / "network/lock", "true")
