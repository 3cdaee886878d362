"""The soak of one engine: warm up, take the baseline, do violence, go on gently, and compare."""

import contextlib
import itertools
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from lab.network import FAMILIES
from lab.pki import Identity
from lab.process import wait_for
from lab.rack import Rack
from soak import checks, report
from soak.disk import Disk
from soak.events import Events
from soak.footprint import age_seconds, footprints, processes
from soak.mishaps import Mishaps
from soak.origins import NAMES, start_origins
from soak.outputs import Outputs
from soak.settings import WORKERS, configuration
from soak.traffic import Traffic
from soak.trust import Trust

# The shares of the duration. A kill hides what the role had leaked, so the last part has none.
WARM_UP, VIOLENT, GENTLE = 0.05, 0.55, 0.4
SETTLE_SECONDS = 90
# A little more than a worker keeps of the origins' sessions. A cache that was still filling would look like a leak.
SESSIONS_PER_WORKER = 2200


class Soak:
    def __init__(self, stack, engine, folder, options):
        self.engine, self.options, self.strays = engine, options, []
        (folder / "pki").mkdir(parents=True)
        root = Identity.root(folder / "pki")
        self.disk, trust = Disk(stack, folder / "disk"), Trust(root)
        rack = stack.enter_context(Rack(folder, root.cert_file, engine))
        rack.dns.records.update({name: [family.origin for family in FAMILIES] for name in NAMES})
        self.traffic = Traffic(rack, trust, options.rate, f"{options.seed} {engine}")
        start_origins(rack, root, self.traffic.flows, self.strays)
        self.outputs = Outputs(rack, self.disk.path)
        self.events = Events(self.outputs.watches["spool"])
        rack.plain_wire()
        self.daemon = rack.start(configuration(engine, self.outputs), state=self.disk.path / "state")
        rack.wait_state("loop", "up")
        trust.install(self.daemon.ca.read_text())
        self.mishaps = Mishaps(self.daemon, self.disk, trust, self.outputs)

    def run(self):
        """Returns the figures as lines, and each check's breaches."""
        gentle, watches = self.mishaps.gentle(), self.outputs.watches.values()
        with self._reading():
            with self.traffic.running():
                # From its first resizing on, a bridge keeps each port's first opening beside the current one.
                self._phase("warming up", WARM_UP, self.mishaps.resizing() + gentle)
            self.traffic.prime(WORKERS * SESSIONS_PER_WORKER)
            baseline = self._at_rest()
            with self.traffic.running():
                self._phase("killing roles", VIOLENT, self.mishaps.violent() + gentle)
                self._read_files()
                shown_before = {watch.name: watch.shown for watch in watches}
                self._phase("going on without kills", GENTLE, gentle)
            final = self._at_rest(baseline)
            ages = {name: age_seconds(pid) for name, pid in processes(self.daemon).items()}
            counters = self.daemon.control("counters")["counters"]
        self.events.follow(self.daemon)
        assert (status := self.daemon.stop(60)) == 0, f"the daemon ended with {status}"
        self.outputs.read_rest(self.daemon)

        flows, kills = list(self.traffic.flows.values()), self.mishaps.kills.total()
        pairs = list(checks.pair_up(flows, self.events.ends))
        breaches = {
            "no byte is corrupted": checks.bytes_are_intact(flows, self.strays),
            "no output has private plaintext": checks.outputs_keep_secrets(watches),
            "each output has inspected plaintext": checks.outputs_still_show(watches, shown_before),
            "each flow has an event or is counted": checks.flows_are_accounted_for(pairs, self.events, counters, kills),
            "flows fail only as documented": checks.flows_go_as_planned(pairs, self.mishaps.windows),
            "no role dies by itself": checks.only_the_killed_restarted(counters, kills, self.daemon.output()),
            "memory and descriptors return": checks.footprints_return(baseline, final),
        }
        figures = [
            *report.traffic(pairs, counters, self.traffic.broken_frames),
            *report.mishaps(self.mishaps),
            *report.outputs(watches),
            *report.footprints(baseline, final, ages),
        ]
        return figures, {name: list(found) for name, found in breaches.items()}

    def _phase(self, name, share, mishaps):
        """However short it is, it has each mishap once."""
        print(f"{time.strftime('%T')} {self.engine}: {name}", flush=True)
        end = time.monotonic() + share * self.options.minutes * 60
        for count, mishap in enumerate(itertools.cycle(mishaps)):
            time.sleep(self.options.pause)
            if count >= len(mishaps) and time.monotonic() >= end:
                return
            self.mishaps.inflict(mishap)

    def _at_rest(self, baseline=None):
        """The footprints once they have stopped changing and, if they ever do, are back at the baseline."""
        wait_for(lambda: not self.daemon.flows(), "the daemon to have no flow", SETTLE_SECONDS, interval=0.5)
        give_up, last = time.monotonic() + SETTLE_SECONDS, None
        while True:
            time.sleep(2)
            now = footprints(self.daemon)
            if time.monotonic() > give_up or (now == last and not any(checks.footprints_return(baseline or now, now))):
                return now
            last = now

    @contextlib.contextmanager
    def _reading(self):
        stop = threading.Event()

        def read():
            while not stop.wait(1):
                self.events.follow(self.daemon)
                self._read_files()

        with ThreadPoolExecutor(1) as pool:
            reader = pool.submit(read)
            try:
                yield
            finally:
                stop.set()
            reader.result()

    def _read_files(self):
        with self.disk.room:
            self.outputs.read_rotated()


def soak(engine, folder, options):
    try:
        with contextlib.ExitStack() as stack:
            return Soak(stack, engine, folder / engine, options).run()
    except Exception:
        return [], {"the daemon recovers from each mishap": [traceback.format_exc()]}
