"""What is done to the daemon while traffic runs. Each method returns once the daemon has recovered."""

import collections
import contextlib
import itertools
import os
import signal
import time
from typing import NamedTuple

from lab import libc
from lab.ca import active_id, ca, exported, generate
from lab.network import FAMILIES
from lab.process import wait_for
from lab.roles import roles, wait_alarm
from soak.settings import WORKERS, rules

# What the death of each role may cost. The others' may cost no flow.
HARM = {"worker": "its own", "signer": "new", "fetcher": "new"}
FULL_SECONDS = 4
PATIENCE = 90


class Window(NamedTuple):
    """While it lasted, these flows could fail: "any", "new" ones, or those and a dead worker's: "its own"."""

    harm: str
    start: float
    end: float


class Mishaps:
    def __init__(self, daemon, disk, trust, outputs):
        self.windows, self.done, self.kills = [], collections.Counter(), collections.Counter()
        self._daemon, self._disk, self._trust, self._outputs = daemon, disk, trust, outputs
        self._swings = itertools.cycle(["bypass", "inspect"])

    def gentle(self):
        """Those that end no process, and so hide no leak."""
        return [self.reload, self.roll_ca, self.refuse_reload, self.fill_disk, self.hang_up, self.capture]

    def resizing(self):
        """AF_XDP refuses another number of workers."""
        return [] if self._daemon.config.get("bridge", {}).get("driver") == "af_xdp" else [self.resize]

    def violent(self):
        deaths = [self.kill_worker, self.kill_recorder, self.kill_control, self.kill_signer, self.kill_fetcher]
        return [*deaths, self.kill_all, self.kill_on_full_disk, self.freeze_worker, *self.resizing()]

    def inflict(self, mishap):
        before = self._counters()
        mishap()
        self.done[mishap.__name__] += 1
        after = self._counters()
        fallen = [name for name, count in before.items() if after.get(name, 0) < count]
        assert not fallen, f"these counters fell during {mishap.__name__}: {fallen}"
        self._wait(self._outputs_are_up, "every output to be up")
        checks = self._daemon.control("self_test")["checks"]
        assert all(check["ok"] for check in checks), f"the self-test failed after {mishap.__name__}: {checks}"

    def reload(self):
        self._daemon.reload({"rules": rules(next(self._swings))})

    def hang_up(self):
        revision = self._revision()
        self._daemon.configure({"rules": rules(next(self._swings))})
        os.kill(self._daemon.pid, signal.SIGHUP)
        self._wait(lambda: self._revision() > revision, "the reload")

    def refuse_reload(self):
        self._daemon.config_file.write_text('{"workers": "many"')
        assert not self._daemon.control("reload", check=False)["ok"], "a broken configuration was accepted"
        self.reload()

    def roll_ca(self):
        old, new = active_id(self._daemon), generate(self._daemon)
        self._trust.install((exported(self._daemon, old) + exported(self._daemon, new)).decode())
        ca(self._daemon, "canary", id=new, networks=[family.other_client for family in FAMILIES])
        time.sleep(1)
        ca(self._daemon, "activate", id=new)
        time.sleep(1)
        ca(self._daemon, "retire", id=old)
        self._trust.install(exported(self._daemon, new).decode())

    def capture(self):
        self._daemon.control("capture_start", filter={}, seconds=600)
        self._wait(lambda: self._daemon.control("capture_status")["capture"]["bytes"] > 50_000, "a capture")
        path = self._daemon.state / "outputs" / self._daemon.control("capture_stop")["capture"]["file"]
        self._outputs.watches["capture"].pcapng(path.read_bytes())
        path.unlink()

    def fill_disk(self):
        with self._full_disk():
            self.reload()
            assert not ca(self._daemon, "generate", check=False)["ok"], "a CA was made that could not be stored"

    def kill_on_full_disk(self):
        with self._full_disk():
            self._kill("recorder", "signer", "control")

    def kill_worker(self):
        self._kill("worker")

    def kill_recorder(self):
        self._kill("recorder", stall=1)

    def kill_control(self):
        self._kill("control")

    def kill_signer(self):
        self._kill("signer", stall=1)

    def kill_fetcher(self):
        self._kill("fetcher", stall=1)

    def kill_all(self):
        self._kill("recorder", "worker", "control", "signer", "fetcher", stall=0.5)

    def freeze_worker(self):
        """The supervisor must notice."""
        self._kill("worker", how=signal.SIGSTOP)

    def resize(self):
        with self._window("any"):
            for count in (WORKERS + 1, WORKERS):
                self._daemon.reload({"workers": count})
                self._wait(lambda count=count: self._is_whole(count), f"{count} workers")
                time.sleep(1)

    def _kill(self, *names, stall=0, how=signal.SIGKILL):
        """A role that stalls first dies with work in its queue. Of the workers, the first dies, and the other never."""
        pids = [self._daemon.pids(name)[0] for name in names]
        with contextlib.ExitStack() as stack:
            for harm in {HARM[name] for name in names if name in HARM}:
                stack.enter_context(self._window(harm))
            handles = [libc.pidfd_open(pid) for pid in pids]
            for handle in handles:
                stack.callback(os.close, handle)
                libc.pidfd_send_signal(handle, signal.SIGSTOP)
            time.sleep(stall)
            for handle in handles:
                # On a busy machine the supervisor may have been quicker.
                with contextlib.suppress(ProcessLookupError):
                    libc.pidfd_send_signal(handle, how)
            self.kills.update(names)
            self._wait(lambda: self._is_whole(WORKERS, pids), f"successors of {names}")
            self._wait(self._outputs_are_up, "every output to be up")

    @contextlib.contextmanager
    def _window(self, harm):
        start = time.monotonic()
        yield
        self.windows.append(Window(harm, start, time.monotonic()))

    @contextlib.contextmanager
    def _full_disk(self):
        lost = self._daemon.counter("flows_lost")
        with self._disk.full():
            self._wait(lambda: self._daemon.counter("flows_lost") > lost, "the spool to fail")
            wait_alarm(self._daemon, "disk_write_failed")
            yield
            time.sleep(FULL_SECONDS)

    def _is_whole(self, workers, dead=()):
        entries = roles(self._daemon).values()
        is_ready = all(entry["ready"] and entry["pid"] not in dead for entry in entries)
        return is_ready and sum(entry["role"] == "worker" for entry in entries) == workers

    def _outputs_are_up(self):
        outputs = self._daemon.control("outputs")["outputs"]
        return all(output["state"] == "up" for output in outputs if output["kind"] != "file")

    def _counters(self):
        return self._daemon.control("counters")["counters"]

    def _revision(self):
        return self._daemon.control("status")["revision"]

    def _wait(self, condition, what):
        wait_for(condition, what, PATIENCE, interval=0.1)
