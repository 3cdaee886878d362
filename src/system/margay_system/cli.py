"""The command line. Each command imports only its own modules, since boot waits for them."""

import argparse
import importlib
import sys
from pathlib import Path

from .errors import Refusal, log
from .paths import Paths

# Each module has `main(paths)`.
COMMANDS = {
    "boot": ("boot", "prepare the clock, the disk and the network; once, early"),
    "serve": ("serve", "answer the API, judge a release on trial and show the banner"),
    "dataplane": ("dataplane", "run margayd in its own network stack"),
    "menu": ("menu", "show the console menu on this terminal"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="margay-system", description="The system agent of a Margay appliance.")
    parser.add_argument("command", choices=COMMANDS, help="; ".join(f"{k}: {v[1]}" for k, v in COMMANDS.items()))
    parser.add_argument("--root", type=Path, default=Path("/"), metavar="DIR", help="work on a scratch tree")
    arguments = parser.parse_args()
    module = importlib.import_module(f"{__package__}.{COMMANDS[arguments.command][0]}")
    try:
        module.main(Paths(arguments.root.resolve()))
    except (Refusal, OSError) as error:
        log(str(error))
        sys.exit(1)
