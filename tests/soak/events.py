"""Follows the spool as the management API does, and keeps what the checks need of each event."""

import collections
import json
from typing import NamedTuple

from margay_mgmt.spool import Spool


class End(NamedTuple):
    action: str
    reason: str
    detail: str


class Events:
    """`ends` has the last events of flows, by the client's address and port."""

    def __init__(self, watch):
        self.ends = collections.defaultdict(list)
        self.last = self.skipped = self.repeated = 0
        self._watch, self._ids = watch, set()

    def follow(self, daemon):
        spool = Spool(daemon.state)
        while (batch := spool.read(after=self.last, limit=1000, wait=0)).lines:
            for line in batch.lines:
                self.note(line)
        spool.acknowledge(self.last)

    def note(self, line):
        self._watch.search(line)
        whole = json.loads(line)
        event = whole["event"]
        self.skipped += max(0, event["sequence"] - self.last - 1)
        self.repeated += event["sequence"] <= self.last or event["id"] in self._ids
        self.last = event["sequence"]
        self._ids.add(event["id"])
        if "end" in event["type"] and whole["margay"]["ingress"] != "self_test":
            end = End(event["action"], event["reason"], whole.get("error", {}).get("message", ""))
            self.ends[whole["source"]["ip"], whole["source"]["port"]].append(end)
