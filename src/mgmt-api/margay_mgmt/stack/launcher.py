"""Runs Margay: margayd, a private PostgreSQL, the API, its jobs, and nginx. Ctrl-C stops them all."""

import argparse
import contextlib
import gc
from pathlib import Path


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.no_daemon and arguments.daemon_flags:
        parser.error("flags for margayd make no sense with --no-daemon")
    # Imports are most of the start, and leave little to collect. Each way imports only what it needs.
    gc.disable()
    with contextlib.suppress(KeyboardInterrupt):
        if arguments.reset_admin is not None:
            from margay_mgmt.access.reset import print_way_in

            print_way_in(arguments.state, arguments.reset_admin)
        else:
            from margay_mgmt.stack.processes import run

            run(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="margay-stack", description=__doc__, allow_abbrev=False)
    parser.add_argument("--state", type=Path, default=Path("var"), metavar="DIR", help="the state folder (./var)")
    parser.add_argument("--margayd", default="margayd", metavar="PATH", help="the daemon (margayd, on the PATH)")
    parser.add_argument("--listen", default="127.0.0.1:8443", metavar="ADDR:PORT", help="for HTTPS (%(default)s)")
    parser.add_argument("--webui", type=Path, metavar="DIR", help="the console's built files")
    parser.add_argument("--no-daemon", action="store_true", help="margayd is started by something else")
    parser.add_argument("--system-socket", type=Path, metavar="PATH", help="margay-system's, on an appliance")
    parser.add_argument("--cluster-socket", type=Path, metavar="PATH", help="that of `margay-system cluster`")
    parser.add_argument(
        "--reset-admin", nargs="?", const="", metavar="NAME", help="print a new way in to the running stack, and end"
    )
    parser.add_argument("--no-fsync", action="store_true", help="for tests: a power cut may destroy the database")
    parser.add_argument("daemon_flags", nargs="*", metavar="-- FLAG", help="flags for margayd")
    return parser
