"""The command line. Each command imports only its own modules, since boot waits for them."""

import argparse
import grp
import importlib
import sys
from pathlib import Path
from typing import Any

from .errors import Refusal, log
from .paths import MANAGEMENT_ID, Paths

# Each module has `main(paths)`.
COMMANDS = {
    "boot": ("boot", "prepare the clock, the disk and the network; once, early"),
    "serve": ("serve", "answer the API, judge a release on trial and show the banner"),
    "dataplane": ("dataplane", "run margayd in its own network stack"),
    "menu": ("menu", "show the console menu on this terminal"),
}


def main() -> None:
    arguments = _parser().parse_args()
    try:
        if arguments.command == "cluster":
            importlib.import_module(f"{__package__}.cluster.agent").main(arguments)
        else:
            module = importlib.import_module(f"{__package__}.{COMMANDS[arguments.command][0]}")
            module.main(Paths(arguments.root.resolve()))
    except (Refusal, OSError) as error:
        log(str(error))
        sys.exit(1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="margay-system", description="The system agent of a Margay appliance.")
    root: dict[str, Any] = {"type": Path, "metavar": "DIR", "help": "work on a scratch tree"}
    parser.add_argument("--root", default=Path("/"), **root)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, purpose) in COMMANDS.items():
        commands.add_parser(name, help=purpose).add_argument("--root", default=argparse.SUPPRESS, **root)
    purpose = "announce this node by BGP or VRRP while margayd is healthy; an appliance starts it by itself"
    add = commands.add_parser("cluster", help=purpose, description=purpose).add_argument
    add("--config", type=Path, required=True, metavar="FILE", help="the settings in JSON; reread when they change")
    add("--state", type=Path, required=True, metavar="DIR", help="margayd's state folder")
    add("--socket", type=Path, required=True, metavar="PATH", help="where to answer; working files go beside it")
    add("--group", type=_group, default=MANAGEMENT_ID, help="who may use the socket: the API's group")
    add("--drain-order", type=Path, metavar="FILE", help="exists while drained (default: DIR/cluster-drain.json)")
    return parser


def _group(name: str) -> int:
    try:
        return int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    except KeyError:
        raise argparse.ArgumentTypeError(f"there is no group {name}") from None
