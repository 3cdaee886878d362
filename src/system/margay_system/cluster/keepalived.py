"""A pair on Linux: VRRP version 3, by keepalived."""

import json
from pathlib import Path

from .. import commands, files
from ..network.clients import Client
from ..settings.cluster import MAX_PRIORITY
from .model import Rank, Settings, version_of


class Keepalived:
    """It adds the number in a file to its priority."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._vrrp, self._folder = settings["vrrp"], folder
        self._bonus = folder / "keepalived-bonus"
        self._process = Client(folder, "VRRP")
        self._told: Rank | None = None

    def announce(self, rank: Rank) -> None:
        if self._told != rank:
            files.write(self._bonus, f"{rank * MAX_PRIORITY}\n")
            self._told = rank
        self._process.keep(self._vrrp, self._command)

    def demotion(self) -> list[str]:
        return ["sh", "-c", 'echo 0 >"$0"', str(self._bonus)]

    def sessions(self) -> list[dict[str, str]]:
        listing = commands.attempt("ip", "-json", "address", "show", "dev", self._vrrp["interface"]).stdout
        held = [address["local"] for link in json.loads(listing or "[]") for address in link["addr_info"]]
        return [
            {"neighbor": address, "state": "master" if address in held else "backup"}
            for address in self._vrrp["addresses"]
        ]

    def stop(self) -> None:
        self._process.keep(None, list)

    def _command(self) -> list[str]:
        commands.require("keepalived", "keepalived")
        commands.run("ip", "link", "show", "dev", self._vrrp["interface"])
        file, parent, child = (self._folder / f"keepalived{end}" for end in (".conf", ".pid", "-vrrp.pid"))
        files.write(file, configuration(self._vrrp, self._bonus))
        # After a kill, their numbers may be another process's.
        files.remove(parent)
        files.remove(child)
        return ["keepalived", "--dont-fork", "--vrrp", f"--use-file={file}", f"--pid={parent}", f"--vrrp_pid={child}"]


def configuration(vrrp: Settings, bonus: Path) -> str:
    lines = ["global_defs {", "vrrp_version 3", "vrrp_garp_master_refresh 60", "}"]
    lines += ["track_file rank {", f'file "{bonus}"', "weight 1", "}"]
    # An instance has one IP version. Both have the same priority, so they move together.
    for version in (4, 6):
        if addresses := [address for address in vrrp["addresses"] if version_of(address) == version]:
            lines += [
                f"vrrp_instance ipv{version} {{",
                f"interface {vrrp['interface']}",
                f"virtual_router_id {vrrp['id']}",
                f"priority {vrrp['priority']}",
                "advert_int 0.4",
                *("track_file {", "rank", "}"),
                *("virtual_ipaddress {", *addresses, "}"),
                "}",
            ]
    return "\n".join(lines) + "\n"
