"""Ingest, retention, privacy and erasure."""

import copy
from datetime import timedelta

import pytest
from sqlalchemy import text

from lab.flowlog import WrittenSpool, everything_stored, get, made, names, total
from margay_mgmt.flows import feed, ingest, retention, rollups


@pytest.fixture
def spool(api, tmp_path):
    return WrittenSpool(api, tmp_path / "written")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(ingest, "BATCH_EVENTS", 4)
    monkeypatch.setattr(rollups, "BLOCK_ROWS", 4)
    monkeypatch.setattr(rollups, "SPAN_ROWS", 12)


def fed(api, after=0, limit=1000):
    with api.ctx.sessions() as db:
        return feed.read(db, after, limit)


def leaders(api, **parameters):
    return {item["key"]: item["flows"] for item in get(api, "/flows/top", **parameters)["items"]}


def mirrored_to(*outputs, size=100):
    uses = [{"name": name, "bytes": size, "lost_bytes": 7, "capped_bytes": 9} for name in outputs]
    return {"bytes": size, "lost_bytes": 7, "outputs": uses}


def test_the_bytes_at_each_output_make_no_new_shapes(api, spool):
    spool.log(*(made(margay__mirror=mirrored_to("ids", size=size)) for size in range(5)))
    assert [event["margay"]["mirror"]["outputs"][0]["bytes"] for _, event in fed(api)] == [0, 1, 2, 3, 4]
    with api.ctx.sessions() as db:
        assert db.scalar(text("SELECT count(*) FROM flow_shapes")) == 1


def test_the_feed_returns_each_event_as_it_came_across_partitions(api, spool, small_blocks):
    events = [
        made(),
        made(action="pass", client="2001:db8::1", destination__ip="2001:db8::2"),
        made("tab\t'\\N\";--", action="bypass", margay__list={"name": "finance", "line": 7}, error__message="a\nb\\c"),
        made(margay__requested_host="a.example", margay__from_a_later_release={"x": [1]}),
        made(margay__requested_host="other.example", network__vlan={"id": "7"}),
        made(margay__mirror=mirrored_to("ids", "tab\t\\N"), margay__loops=["ips"]),
    ]
    events += [made(f"{number}.example") for number in range(24)]
    spool.log(*events)
    assert fed(api) == list(enumerate(events, 1))
    assert [position for position, _ in fed(api, after=10, limit=15)] == list(range(11, 26))
    assert get(api, "/flows/usage")["partitions"] == 3


def test_a_batch_that_fails_before_its_commit_is_logged_once(api, spool, monkeypatch):
    spool.log(made("before.example"))
    with monkeypatch.context() as patch:
        patch.setattr(ingest.layout, "note", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            spool.log(made("new.example", client="10.9.9.9"))
    spool.log()
    spool.intake = ingest.Intake()
    spool.log()
    assert names(api) == ["before.example", "new.example"]
    assert total(api) == 2


def test_bad_lines_are_counted_and_block_nothing(api, spool):
    bad = [
        '{"sequence":#, torn',
        '{"sequence":#}',
        made(client="nobody"),
        made(destination__ip="nowhere"),
        made(source__port="1\t2"),
        made(source__bytes=1 << 63),
        made("x" * 5000),
        made(event__action=7),
        made(**{"@timestamp": "infinity"}),
    ]
    spool.log(made("first.example"), *bad, made("nul\0 \\u0000", tls__server__subject="CN=a\0b"))
    assert names(api) == ["first.example", "nul\\x00 \\u0000"]
    assert get(api, "/flows/usage")["unreadable"] == len(bad)
    assert "flow_log_gap" in api.admin.get("/alarms").text


def test_evicted_events_are_counted_and_a_new_numbering_is_read_from_its_start(api, spool):
    spool.log(made("1"))
    spool.write(made("lost"), made("lost"))
    spool.evict()
    spool.log(made("2"))
    spool.renumber("second")
    spool.log(made("3"))
    assert names(api) == ["1", "2", "3"]
    assert get(api, "/flows/usage")["lost"] == 2
    assert "2 had left the spool" in api.admin.get("/alarms").text


def test_wrong_clocks_make_no_partitions_and_old_flows_expire(api, spool):
    spool.log(*(made(f"{days}.days", ago=timedelta(days=days, minutes=1)) for days in (20000, 40, 29, -9000, 0)))
    assert get(api, "/flows/usage")["partitions"] == 1
    assert names(api, since="1h", until="now") == ["0.days"]
    api.run_job("flows.retention")
    api.run_job("flows.sweep")
    assert names(api) == ["29.days", "-9000.days", "0.days"]
    assert total(api, since="60d") == 2
    assert "40.days" not in everything_stored(api)
    spool.log(made("40.days"))
    assert names(api)[-1] == "40.days"


def test_a_partition_is_dropped_whole_once_all_of_it_is_old(api, spool):
    spool.log(made("old.example", ago=timedelta(days=31)))
    with api.ctx.sessions.begin() as db:
        db.execute(text("UPDATE flow_spans SET opened = opened - interval '31 days'"))
    spool.log(made("new.example"))
    assert get(api, "/flows/usage")["partitions"] == 2
    api.run_job("flows.retention")
    assert (get(api, "/flows/usage")["partitions"], names(api), total(api, since="60d")) == (1, ["new.example"], 1)


def test_the_size_limit_drops_the_oldest_flows(api, spool, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH_EVENTS", 500)
    monkeypatch.setattr(rollups, "SPAN_ROWS", 500)
    wide = made(error__message="m" * 1700)
    spool.log(made("oldest.example"), *(copy.deepcopy(wide) for _ in range(9000)), made("newest.example"))
    assert get(api, "/flows/usage")["bytes"] > 16 << 20
    assert api.admin.put("/settings/log", json={"max_mib": 16}).status_code == 200
    api.run_job("flows.retention")
    assert 12 << 20 < get(api, "/flows/usage")["bytes"] <= 16 << 20
    assert names(api, "est.example") == ["newest.example"]
    assert total(api) == len(fed(api, limit=10_000)) == sum(leaders(api).values())


def test_an_erased_client_leaves_rows_sums_names_and_the_spools_backlog(api, spool, small_blocks):
    visits = [("shared.example", "10.0.0.1"), ("shared.example", "10.7.7.7"), ("secret.example", "10.7.7.7")]
    spool.log(*(made(*visit) for visit in visits * 10))
    spool.write(made("waiting.example", "10.7.7.7"), made("shared.example"))
    assert api.admin.post("/flows/erase", json={"client": "::ffff:10.7.7.7"}).json() == {"flows": 20}
    spool.log()
    api.run_job("flows.sweep")
    assert leaders(api) == {"shared.example": 11}
    assert leaders(api, by="client") == {"10.0.0.1": 11}
    assert leaders(api, by="action") == {"inspect": 11}
    assert total(api) == total(api, since="7d") == len(fed(api)) == 11
    stored = everything_stored(api)
    assert "shared.example" in stored
    assert not [word for word in ("10.7.7.7", "secret", "waiting") if word in stored]
    spool.log(made("later.example", "10.7.7.7", ago=timedelta(seconds=-5)))
    assert names(api, "client:10.7.7.7") == ["later.example"]


def test_an_erasure_reaches_the_batch_that_was_read_ahead(api, spool, small_blocks):
    spool.write(*(made() for _ in range(8)))
    assert spool.intake.step(spool.ctx)
    assert api.admin.post("/flows/erase", json={"client": "10.0.0.1"}).json() == {"flows": 4}
    spool.log()
    assert (fed(api), get(api, "/flows/usage")["sequence"]) == ([], 8)


def test_erasures_are_bounded(api, monkeypatch):
    monkeypatch.setattr(retention, "MOST_ERASURES", 1)
    answers = [api.admin.post("/flows/erase", json={"client": f"10.0.0.{host}"}) for host in (1, 1, 2)]
    assert [answer.status_code for answer in answers] == [200, 200, 409]


def test_privacy_settings_keep_names_and_clients_out_of_the_database(api, spool):
    api.admin.put("/settings/log", json={"omit_bypassed_names": True, "pseudonymise_clients": True})
    more = {"margay__requested_host": "bank.example", "error__message": "bank.example closed"}
    spool.log(
        made("bank.example", "10.7.7.7", "bypass", **more),
        made("shop.example", "10.7.7.7", error__message="10.7.7.7:1"),
    )
    shop, bank = get(api)["items"]
    assert (shop["name"], bank["name"]) == ("shop.example", None)
    assert shop["client"] == bank["client"] and shop["client"].startswith("100::")
    assert names(api, f"client:{shop['client']}") == [None, "shop.example"]
    assert not [word for word in ("10.7.7.7", "bank", "community") if word in everything_stored(api) + str(fed(api))]
    assert api.admin.post("/flows/erase", json={"client": "10.7.7.7"}).json() == {"flows": 2}
    assert "10.7.7.7" not in api.admin.get("/audit").text
