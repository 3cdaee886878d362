"""Splunk's HTTP Event Collector."""

import orjson

from margay_mgmt.siem.formats import Event, time_of
from margay_mgmt.siem.https import HttpsSender

# Invalid data format, event missing, event blank, bad indexed fields. A wrong index (7) names an event too,
# but would refuse them all, so it holds.
_FAULTS_OF_ONE_EVENT = (6, 12, 13, 15)


class SplunkSender(HttpsSender):
    def send_batch(self, feed: str, events: list[Event]) -> list[str]:
        headers = {"Authorization": f"Splunk {self.target.secret}", "Content-Type": "application/json"}
        waiting = [self._envelope(feed, event) for event in events]
        rejected = []
        while waiting:
            answer = self.post("/services/collector/event", b"\n".join(waiting), headers)
            said = answer.json()
            if answer.status == 200 and said.get("code") == 0:
                break
            bad = said.get("invalid-event-number")
            names_one = isinstance(bad, int) and 0 <= bad < len(waiting)
            if not (answer.status == 400 and said.get("code") in _FAULTS_OF_ONE_EVENT and names_one):
                raise answer.unexpected()
            rejected.append(str(said.get("text")))
            waiting = waiting[said["invalid-event-number"] + 1 :]
        return rejected

    def _envelope(self, feed: str, event: Event) -> bytes:
        index = self.target.settings.index
        envelope = {"time": time_of(event).timestamp(), "host": self.target.host_of(event), "source": "margay"}
        envelope |= {"sourcetype": f"margay:{feed}"} | ({"index": index} if index else {})
        return orjson.dumps({**envelope, "event": event})
