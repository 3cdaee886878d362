"""Soaks the engines side by side, each in a process and a network of its own. docs/soak.md explains it."""

import argparse
import math
import os
import random
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from lab.daemon import MARGAYD
from lab.wire import DRIVERS
from soak import report
from soak.run import soak

ENGINES = ("socket", *DRIVERS)


def positive(text):
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def parse_options():
    parser = argparse.ArgumentParser("make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=positive, default=30, help="how long traffic runs (30)")
    parser.add_argument("--rate", type=positive, default=8, help="new flows a second, on each engine (8)")
    parser.add_argument("--pause", type=positive, default=4, help="seconds between mishaps (4)")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="by default, all")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="repeats the choice of flows")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("network namespaces need root")
    if not MARGAYD.is_file():
        parser.error(f"{MARGAYD} is missing")
    return options


def main():
    options = parse_options()
    engines = list(dict.fromkeys(options.engines))
    # Like Ctrl-C, so that namespaces and mounts are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="margay-soak-"))
    print(f"{MARGAYD} for {options.minutes:g} minutes, with --seed {options.seed}; logs in {folder}", flush=True)
    with ProcessPoolExecutor(len(engines)) as pool:
        results = list(pool.map(partial(soak, folder=folder, options=options), engines))
    for engine, (figures, breaches) in zip(engines, results, strict=True):
        print("", f"== {engine}", *figures, *report.verdicts(breaches), sep="\n")
    if any(found for _, breaches in results for found in breaches.values()):
        return f"\nThe soak failed. The daemons' logs are in {folder}."
    shutil.rmtree(folder)
    print("\nThe soak passed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
