"""Suricata as its package configures it, with one of the listings in docs/suricata.md laid over that."""

import json
import re
from pathlib import Path

from lab.daemon import Event
from lab.process import REPOSITORY, Background
from lab.rack import TOOLS

GUIDE = REPOSITORY / "docs/suricata.md"
STOCK = Path("/etc/suricata")
# Its own rules for malformed packets, streams and messages.
COMPLAINT_RULES = ("decoder-events", "stream-events", "app-layer-events", "http-events", "http2-events")
FIRST_COMPLAINT = 2_200_000


def listing(name):
    return re.search(rf"^# {re.escape(name)}\n(.*?)^```", GUIDE.read_text(), re.M | re.S)[1]


class Suricata(Background):
    """`role` is "ids", on mon0, or "ips", between in0 and out0. `files` are what the `rules` name, by name."""

    def __init__(self, rack, role, rules, files=None):
        self.folder = rack.new_path("suricata")
        self.folder.mkdir()
        complaints = "".join(_stock_rules(name) for name in COMPLAINT_RULES)
        files = {"margay.yaml": listing(f"margay-{role}.yaml"), "test.rules": complaints + rules} | (files or {})
        for name, text in files.items():
            (self.folder / name).write_text(text)
        settings = {
            "outputs.1.eve-log.community-id": "true",
            "default-rule-path": self.folder,
            "unix-command.enabled": "no",
        }
        command = ["suricata", "-c", STOCK / "suricata.yaml", "--include", self.folder / "margay.yaml", "--af-packet"]
        command += ["-S", self.folder / "test.rules", "-l", self.folder, "-k", "all"]
        command += ["--reject-dev", "in0"] if role == "ips" else []
        command += [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
        with rack.network.inside(TOOLS):
            super().__init__(command, self.folder / "console.log")
        try:
            self.wait_output("Engine started")
            assert "error parsing signature" not in self.output(), self.output()
        except BaseException:
            self.stop()
            raise

    def records(self, match=None):
        """The lines of eve.json that have these fields, flattened like the daemon's events."""
        lines = (self.folder / "eve.json").read_bytes().split(b"\n")[:-1]
        return [record for line in lines if (match or {}).items() <= (record := Event(json.loads(line))).items()]

    def wait_record(self, match):
        return self.wait_until(lambda: self.records(match), f"a record with {match} in {self.folder}")[0]

    def wait_alert(self, rule, client_port):
        def found():
            alerts = self.records({"alert.signature_id": rule})
            return [alert for alert in alerts if client_port in (alert["src_port"], alert["dest_port"])]

        return self.wait_until(found, f"rule {rule} to match the flow from port {client_port}, in {self.folder}")[0]

    def complaints(self):
        """What it has found malformed."""
        alerts = self.records({"event_type": "alert"})
        found = [alert["alert.signature"] for alert in alerts if alert["alert.signature_id"] >= FIRST_COMPLAINT]
        return found + [anomaly["anomaly.event"] for anomaly in self.records({"event_type": "anomaly"})]

    def kill(self):
        self.process.kill()
        self.process.wait()


def _stock_rules(name):
    places = (folder / f"rules/{name}.rules" for folder in (STOCK, Path("/usr/share/suricata")))
    return next(place for place in places if place.exists()).read_text()
