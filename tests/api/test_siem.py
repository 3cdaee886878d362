"""Pulled feeds, and delivery step by step. The audit feed stands for all, because a test can write it directly."""

import json
import os
import re
import signal

import pytest
from sqlalchemy import text

from lab.pki import Identity
from lab.process import wait_for
from lab.siem import Rsyslog, SplunkDouble
from margay_mgmt.audit.service import record
from margay_mgmt.siem import feeds, formats, jobs
from margay_mgmt.siem.courier import Courier
from margay_mgmt.siem.models import DestinationRow
from margay_mgmt.siem.sender import Undelivered

AWKWARD = 'a|b=c\\ act=block\r\n<13>1 - x\u2028\x1b[2J"é'


@pytest.fixture
def splunk(cleanup, root, identity):
    return cleanup(SplunkDouble(root, identity))


@pytest.fixture
def add(shared_api):
    """Adds a destination for the audit feed, for this test alone."""
    added = []

    def add(settings, **changes):
        body = {"name": f"siem {len(added)}", "feeds": ["audit"]} | settings | changes
        added.append(Added(shared_api, body))
        return added[-1]

    yield add
    for destination in added:
        destination.courier.close()
        assert shared_api.admin.delete(destination.path).status_code == 204


class Added:
    def __init__(self, api, body):
        self.api, self.body = api, body
        response = api.admin.post("/destinations", json=body)
        assert response.status_code == 201, response.text
        self.id = response.json()["id"]
        self.path = f"/destinations/{self.id}"
        self.restart()

    def restart(self):
        with self.api.ctx.sessions() as db:
            self.courier = Courier(self.api.ctx, db.get(DestinationRow, self.id))

    def shown(self):
        return self.api.admin.get(self.path).json()

    def test(self):
        return self.api.admin.post(f"{self.path}/test").json()


def note(api, *targets):
    with api.ctx.sessions.begin() as db:
        for target in targets:
            record(db, None, "note", target)


def notes(events):
    return [event["margay"]["audit"]["target"] for event in events if event["event"]["action"] == "note"]


def alarms(api):
    jobs.watch_destinations(api.ctx)
    return {alarm["kind"] for alarm in api.admin.get("/alarms").json()["items"]}


def test_a_cursor_gives_each_event_once(shared_api):
    reader = shared_api.as_role("siem_reader")
    cursor = reader.get("/feeds/audit?cursor=now").headers["X-Next-Cursor"]
    note(shared_api, "one", AWKWARD, "three")
    pages = []
    for _ in range(3):
        response = reader.get("/feeds/audit", params={"cursor": cursor, "limit": 2})
        pages.append(notes(map(json.loads, response.text.splitlines())))
        cursor = response.headers["X-Next-Cursor"]
    assert pages == [["one", AWKWARD], ["three"], []]
    assert response.headers["Content-Type"] == "application/x-ndjson"
    assert reader.get(f"/feeds/audit?cursor={int(cursor) + 50}").json()["code"] == "cursor_ahead"
    assert reader.get("/feeds/audit?cursor=soon").json()["errors"][0]["field"] == "cursor"


def test_remote_text_stays_in_its_cef_field():
    event = {"@timestamp": "2026-01-02T03:04:05.678Z", "event": {"action": "a|b\n\\"}, "source": {"ip": "::1"}}
    line = formats.cef_line("flows", event | {"destination": {"domain": AWKWARD, "ip": "192.0.2.1"}})
    assert line.split("|", 4)[4] == (
        r"flows:a\|b \\|a\|b \\|2|rt=1767323045678 cat=flows act=a|b\n\\ "
        r'dhost=a|b\=c\\ act\=block\r\n<13>1 - x  [2J"é c6a2Label=source.ip c6a2=::1 dst=192.0.2.1'
    )


def test_rsyslog_gets_one_message_for_each_event(shared_api, add, cleanup, tmp_path, root, identity):
    receivers = [cleanup(Rsyslog(tmp_path / form, root, identity)) for form in ("json", "cef")]
    destinations = [add(receivers[0].settings), add(receivers[1].settings, format="cef")]
    note(shared_api, AWKWARD)
    for destination in destinations:
        destination.courier.step()
        destination.courier.settle()
    assert wait_for(lambda: notes(receivers[0].events("audit")), "JSON") == [AWKWARD]
    [line] = wait_for(lambda: [line for line in receivers[1].messages("audit") if "|audit:note|" in line], "CEF")
    assert re.findall(r" (\w+)=", line) == ["cat", "externalId", "dvchost", "act", "outcome", "msg"]


def test_what_a_killed_rsyslog_never_read_is_sent_again(shared_api, add, cleanup, tmp_path, root, identity):
    first = cleanup(Rsyslog(tmp_path, root, identity))
    destination = add(first.settings)
    note(shared_api, "settled")
    destination.courier.step()
    destination.courier.settle()
    note(shared_api, "read")
    destination.courier.step()
    wait_for(lambda: notes(first.events("audit")) == ["settled", "read"], "both events")
    first.process.send_signal(signal.SIGSTOP)
    os.waitpid(first.pid, os.WUNTRACED)  # until all its threads have stopped
    note(shared_api, "unread")
    destination.courier.step()
    first.process.kill()
    first.process.wait()
    with pytest.raises(Undelivered):
        destination.courier.step()
    assert destination.shown()["state"] == "failing"

    second = cleanup(Rsyslog(tmp_path, root, identity, first.port))
    destination.courier.step()
    wait_for(lambda: "unread" in notes(second.events("audit")), "the resend")
    assert notes(second.events("audit")) == ["settled", "read", "read", "unread"]
    shown = destination.shown()
    assert (shown["state"], shown["lag_events"], shown["progress"][0]["delivered"]) == ("ok", 0, 4)


def test_both_sides_are_verified(add, cleanup, tmp_path, root, identity):
    receiver = cleanup(Rsyslog(tmp_path, root, identity, mutual=True))
    client = root.client()
    proof = {"client_certificate": client.pem.decode(), "client_key": client.key_file.read_text()}
    good = add(receiver.settings | proof)
    trial = good.test()
    assert trial["ok"], trial
    assert wait_for(lambda: receiver.events("audit"), "the event")[0]["event"]["id"] == trial["event_id"]
    assert "PRIVATE" not in json.dumps(good.shown())
    assert not add(receiver.settings).test()["ok"]
    stranger = Identity.root(tmp_path, "Another Root").pem.decode()
    assert "CERTIFICATE_VERIFY_FAILED" in add(receiver.settings | proof, ca=stranger).test()["detail"]
    assert "mismatch" in add(receiver.settings | proof, url=f"tls://localhost:{receiver.port}").test()["detail"]


def test_a_poison_event_is_counted_and_a_large_batch_is_split(shared_api, add, splunk):
    destination = add(splunk.settings, index="tls")
    splunk.most_events = 3
    note(shared_api, "a", "poison", "b", "c", "d", "poison")
    destination.courier.step()
    destination.courier.step()
    assert notes(taken["event"] for taken in splunk.taken) == ["a", "b", "c", "d"]
    assert {(taken["index"], taken["sourcetype"]) for taken in splunk.taken} == {("tls", "margay:audit")}
    [progress] = destination.shown()["progress"]
    assert (progress["rejected"], progress["lag_events"]) == (2, 0)
    assert 'fate="rejected",feed="audit"} 2.0' in shared_api.admin.get("/metrics").text
    assert "destination_lost_events" in alarms(shared_api)


@pytest.mark.parametrize(
    "outage",
    [
        (503, {"text": "Server is busy", "code": 9}),
        (400, {"text": "Incorrect index", "code": 7, "invalid-event-number": 0}),
        (200, {"welcome": "to some other service"}),
    ],
)
def test_events_are_held_through_an_outage(shared_api, add, splunk, outage):
    destination = add(splunk.settings)
    splunk.outage = outage
    note(shared_api, "held")
    with pytest.raises(Undelivered):
        destination.courier.step()
    shown = destination.shown()
    assert (shown["state"], shown["lag_events"]) == ("failing", 2)
    assert f"HTTP {outage[0]}" in shown["last_error"]
    with shared_api.ctx.sessions.begin() as db:
        db.execute(text("UPDATE siem_destinations SET failing_since = failing_since - interval '2 minutes'"))
    assert "destination_failing" in alarms(shared_api)

    splunk.outage = None
    destination.restart()
    destination.courier.step()
    assert notes(taken["event"] for taken in splunk.taken) == ["held"]
    assert "destination_failing" not in alarms(shared_api)


def test_events_that_aged_out_are_counted(shared_api, add, splunk):
    destination = add(splunk.settings, feeds=["alarms"])
    with shared_api.ctx.sessions.begin() as db:
        start = feeds.newest(db, "alarms")
        for kind in "abc":
            jobs.raise_alarm(db, shared_api.ctx, kind, "A test.")
        db.execute(text("DELETE FROM alarm_history WHERE position <= :last"), {"last": start + 2})
    destination.courier.step()
    [progress] = destination.shown()["progress"]
    assert (progress["aged_out"], progress["delivered"]) == (2, 1)
    assert shared_api.admin.get(f"/feeds/alarms?cursor={start}").headers["X-Aged-Out"] == "2"


def test_a_secret_is_never_shown_and_never_follows_a_change_of_address(shared_api, add, splunk, identity):
    destination, admin = add(splunk.settings), shared_api.admin
    kept = {key: value for key, value in destination.body.items() if key != "secret"}
    assert admin.put(destination.path, json=kept | {"name": "renamed"}).status_code == 200
    assert destination.test()["ok"]
    for change in ({"url": "https://127.0.0.1:1"}, {"ca": identity.pem.decode()}, {"kind": "elasticsearch"}):
        assert admin.put(destination.path, json=kept | change).json()["errors"][0]["field"] == "secret"
    with shared_api.ctx.sessions() as db:
        stored = db.scalar(text("SELECT string_agg(d::text, '') FROM siem_destinations d"))
    assert splunk.TOKEN not in stored + admin.get("/destinations").text + admin.get("/feeds/audit").text
    echoed = add(splunk.settings, secret="wrong-token").test()["detail"]
    assert "credentials were refused" in echoed and "wrong-token" not in echoed


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"url": "http://127.0.0.1:1"}, "url"),
        ({"url": "https://user:word@127.0.0.1:1"}, "url"),
        ({"url": "https://127.0.0.1:99999"}, "url"),
        ({"kind": "syslog"}, "url"),
        ({"format": "cef"}, "format"),
        ({"secret": None}, "secret"),
        ({"secret": "two\r\nlines"}, "secret"),
        ({"ca": "not PEM"}, "ca"),
        ({"client_key": "a key alone"}, "client_certificate"),
    ],
)
def test_a_bad_setting_is_named(shared_api, change, field):
    body = {"name": "bad", "kind": "splunk", "url": "https://127.0.0.1:1", "secret": "token"} | change
    response = shared_api.admin.post("/destinations", json=body)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)
