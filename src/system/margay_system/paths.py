"""Where things are on an appliance, and who owns them."""

import sys
from pathlib import Path

FREEBSD = sys.platform.startswith("freebsd")
# The user and group of the API.
MANAGEMENT_ID = 60806


class Paths:
    """The appliance's files under `root`, which is `/` except in tests."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root
        self.cfg = root / "cfg"
        self.settings = self.cfg / "system.json"
        self.clock = self.cfg / "clock"
        self.notices = self.cfg / "notices.json"
        self.reset_order = self.cfg / "factory-reset"
        self.trial = self.cfg / "trial.json"
        self.cluster_settings = self.cfg / "cluster.json"
        self.drain_order = self.cfg / "cluster-drain.json"
        self.data = root / "data"
        self.state = self.data / "state"
        self.etc = root / "etc/margay"
        self.release = self.etc / "release.json"
        self.appliance = self.etc / "appliance.json"
        self.run = root / "var/run/margay"
        self.socket = self.run / "system.sock"
        self.cluster_socket = self.run / "cluster.sock"
        self.stack = self.run / "stack.json"
        self.stopping = self.run / "stopping"

    def __truediv__(self, relative: str) -> Path:
        return self.root / relative

    @property
    def scratch(self) -> bool:
        return self.root != Path("/")
