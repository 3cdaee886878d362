"""BGP by BIRD 2 or 3. It only announces: it takes no route, and leaves the kernel's table alone."""

import re
from pathlib import Path

from .. import commands, files
from ..errors import Refusal
from ..network.clients import Client
from ..paths import FREEBSD
from ..settings.cluster import announced
from .model import Rank, Settings, version_of

# BIRD can give up root on Linux alone.
ROUTING_ID = 60812
# Towards another AS, how often ours is added to the path. Within one, the local preference.
PREPENDS = {Rank.SERVING: 0, Rank.DRAINING: 3, Rank.FAILING: 6}
PREFERENCES = {Rank.SERVING: 100, Rank.DRAINING: 50, Rank.FAILING: 10}
SOCKET = "bird.sock"
PATIENCE_SECONDS = 5


class Bird:
    """Each rank has a file of its own. BIRD moves between them without dropping a session."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._process = Client(folder, "BGP")
        self._is_written = False
        self._told: tuple[int | None, Rank] | None = None

    def announce(self, rank: Rank) -> None:
        if not self._is_written:
            self._write()
        user = [] if FREEBSD else ["-u", str(ROUTING_ID), "-g", str(ROUTING_ID)]
        command = self._in_folder("bird", "-f", "-c", _file(Rank.FAILING), "-s", SOCKET, *user)
        self._process.keep("bird", lambda: command)
        if self._told != (wanted := (self._process.pid, rank)):
            done = commands.attempt(*self._configure(rank), timeout=PATIENCE_SECONDS)
            # Its status is 0 even when it refuses.
            if not re.search("^Reconfigur", done.stdout, re.M):
                raise Refusal("command_failed", f"BIRD: {commands.complaint(done)}")
            self._told = wanted

    def demotion(self) -> list[str]:
        return self._configure(Rank.FAILING)

    def sessions(self) -> list[dict[str, str]]:
        listing = commands.attempt(*self._birdc("show", "protocols", "all"), timeout=PATIENCE_SECONDS).stdout
        states = {to: state for state, to in re.findall(r"BGP state: +(\w+)\s+Neighbor address: +([\w.:]+)", listing)}
        return [
            {"neighbor": neighbor["address"], "state": states.get(neighbor["address"], "down").lower()}
            for neighbor in self._settings["bgp"]["neighbors"]
        ]

    def stop(self) -> None:
        self._process.keep(None, list)
        for rank in Rank:
            files.remove(self._folder / _file(rank))

    def _write(self) -> None:
        commands.require("bird", "bird3" if FREEBSD else "bird2")
        owner = None if FREEBSD else (0, ROUTING_ID)
        for rank in Rank:
            files.write(self._folder / _file(rank), configuration(self._settings, rank), 0o640, owner)
        commands.run(*self._in_folder("bird", "-p", "-c", _file(Rank.SERVING)))
        self._is_written = True

    def _configure(self, rank: Rank) -> list[str]:
        return self._birdc("configure", f'"{_file(rank)}"')

    def _birdc(self, *words: str) -> list[str]:
        return self._in_folder("birdc", "-s", SOCKET, *words)

    def _in_folder(self, *command: str) -> list[str]:
        """The folder's parents may be closed to BIRD's user, and its path too long for a socket's address."""
        return ["env", "-C", str(self._folder), *command]


def configuration(settings: Settings, rank: Rank) -> str:
    bgp = settings["bgp"]
    lines = [f"router id {bgp['router_id']};", "log syslog { warning, error, fatal, remote, auth };"]
    lines.append("protocol device { }")
    if bgp["bfd"]:
        lines.append('protocol bfd { interface "*" { interval 300 ms; multiplier 3; }; }')
    for version in (4, 6):
        routes = [f"route {network} unreachable;" for network in announced(settings) if version_of(network) == version]
        lines += [f"protocol static announced{version} {{", f"ipv{version};", *routes, "}"]
    for neighbor in bgp["neighbors"]:
        if neighbor["as"] == bgp["local_as"]:
            ranking = f"bgp_local_pref = {PREFERENCES[rank]}; "
        else:
            ranking = f"bgp_path.prepend({bgp['local_as']}); " * PREPENDS[rank]
        channel = f"import none; next hop self; export filter {{ {ranking}accept; }};"
        lines += [
            # Named after its address, so that a change to the list disturbs no other session.
            f"protocol bgp to_{re.sub('[.:]', '_', neighbor['address'])} {{",
            f"local as {bgp['local_as']};",
            f"neighbor {neighbor['address']} as {neighbor['as']};",
            *([f'password "{neighbor["password"]}";'] if neighbor["password"] else []),
            f"direct; bfd {'on' if bgp['bfd'] else 'off'};",
            # A router must not keep a dead node's routes, and a node that is back should not wait for minutes.
            "graceful restart off; hold time 9; connect delay time 1; connect retry time 5; error wait time 1, 10;",
            f"ipv{version_of(neighbor['address'])} {{ {channel} }};",
            "}",
        ]
    return "\n".join(lines) + "\n"


def _file(rank: Rank) -> str:
    return f"bird-{rank.name.lower()}.conf"
