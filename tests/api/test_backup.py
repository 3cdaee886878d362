"""Backups: onto an empty state folder, onto the box that made them, and when they are damaged."""

import io
from urllib.parse import quote

import pyotp
import pytest

from lab.ca import active_id, stages
from lab.client import client_context, round_trip
from lab.process import free_port
from lab.resources import audited, commit, ok, refusal, upload
from margay_mgmt.access import service as access
from margay_mgmt.backups import archive, envelope
from margay_mgmt.core.problems import Problem
from margay_mgmt.siem.models import DestinationRow

PASSPHRASE = "zwölf Boxkämpfer, 100%"
WITH_PASSPHRASE = {"X-Margay-Passphrase": quote(PASSPHRASE)}
ALICE = {"name": "alice", "password": "a long enough password"}
SPLUNK = {"name": "soc", "kind": "splunk", "url": "https://127.0.0.1:9", "secret": "hec-token"}
NO_OUTPUTS = {"mirror": {"pcap": None}}


def back_up(admin, **choices):
    made = ok(admin.post("/backups", json={"passphrase": PASSPHRASE, **choices}), 201)
    return ok(admin.get(f"/backups/{made['name']}")).content


def flows(client):
    return ok(client.get("/flows"))["items"]


def test_a_backup_restores_onto_an_empty_state_folder(start_api, start_stack, tls_origin):
    old, origin = start_api(), tls_origin()
    admin = old.admin
    ok(admin.post("/users", json=ALICE | {"role": "auditor"}))
    seed = pyotp.random_base32()
    with old.ctx.sessions.begin() as db:
        access.named(db, "alice").totp_secret = old.ctx.vault.seal(seed)
    ok(admin.put("/settings/log", json={"max_days": 7, "pseudonymise_clients": True}))
    with (old.ctx.state / "lists/pinning.txt").open("a") as starter:
        starter.write("edited.example\n")
    first = commit(admin, {"lists": [{"name": "ours", "file": upload(admin, "earlier.example\n")}]})["revision"]
    lists = [{"name": "ours", "file": upload(admin, "private.example\n")}]
    commit(admin, {"lists": lists, "mirror": {"pcap": "output:plain.pcapng"}})
    round_trip(old.daemon, origin)
    (logged,) = old.daemon.wait_until(lambda: old.run_job("flows.ingest") or flows(admin), "the flow in the log")
    ok(admin.post("/destinations", json=SPLUNK | {"enabled": False}))
    saved = back_up(admin, logs=True)

    new = start_stack(NO_OUTPUTS)
    stranger = new.client()
    wrong = WITH_PASSPHRASE | {"X-Margay-Setup-Code": "AAAA-AAAA-AAAA-AAAA"}
    assert refusal(stranger.post("/setup/restore", content=saved, headers=wrong)) == (403, "wrong_code")
    headers = WITH_PASSPHRASE | {"X-Margay-Setup-Code": new.setup_code}
    result = ok(stranger.post("/setup/restore", content=saved, headers=headers))
    assert (result["users"], result["cas"], result["destinations"], result["flows"]) == (2, 1, 1, 1)
    assert refusal(stranger.post("/setup/restore", content=saved, headers=headers)) == (409, "already_set_up")

    assert ok(stranger.post("/session", json=ALICE | {"totp": pyotp.TOTP(seed).now()}))["role"] == "auditor"
    admin = new.client(headers={"Authorization": admin.headers["Authorization"]})
    round_trip(new, origin, context=client_context(old.daemon.ca))
    config = new.control("config")
    assert config["pending"] is None and not config["document"].get("mirror", {}).get("pcap")
    assert any("plaintext" in warning for warning in result["warnings"])
    for name, entry in (("ours", "private.example"), ("pinning", "edited.example")):
        assert ok(admin.get(f"/lists/{name}/entries", params={"query": entry}))["match"]["pattern"] == entry
    earlier = ok(admin.get(f"/config/revisions/{first['number']}"))["document"]["lists"][0]["file"]
    assert admin.get(f"/files/{earlier.removeprefix('stored:')}").text == "earlier.example\n"
    assert ok(admin.get("/destinations"))["items"][0]["has_secret"]
    assert ok(admin.get("/audit/verify"))["ok"]
    assert {"user.create", "setup.refused", "backup.restored"} <= set(audited(admin))
    both = new.wait_until(lambda: len(found := flows(admin)) == 2 and found, "both flows in the log")
    assert logged in both
    assert both[0]["client"] == both[1]["client"] != "127.0.0.1"


def test_a_restore_names_the_paths_that_this_box_lacks(start_api, root, tmp_path):
    roots, private = tmp_path / "roots.pem", tmp_path / "private.txt"
    roots.write_bytes(root.cert_file.read_bytes())
    private.write_text("private.example\n")
    server = root.leaf("shop.example")
    inbound = {"destinations": ["192.0.2.7"], "certificate": str(server.cert_file), "key": str(server.key_file)}
    policy = {
        "lists": [{"name": "ours", "file": str(private)}],
        "policy": {"bypass_files": [str(private)]},
        "inbound": [inbound],
    }
    old = start_api(NO_OUTPUTS | policy | {"trust": {"roots": str(roots), "extra_roots": [str(roots)]}}).admin
    commit(old, {"timeouts": {"idle_seconds": 88}})
    needs_files = back_up(old)
    commit(old, dict.fromkeys(policy) | {"timeouts": {"idle_seconds": 77}})
    needs_roots = back_up(old)
    own_roots = str(root.cert_file)
    new = start_api(NO_OUTPUTS, roots=own_roots).admin

    def restore(saved):
        return ok(new.post("/backups/restore", content=saved, headers=WITH_PASSPHRASE))

    result = restore(needs_roots)
    document = ok(new.get("/config"))["document"]
    assert document["timeouts"]["idle_seconds"] == 77 and document["trust"]["roots"] == own_roots
    assert not result["in_draft"] and not document["trust"].get("extra_roots")
    assert f"trust.roots named {roots}, which this box lacks; it stays {own_roots} here" in result["warnings"]

    # Without its lists the policy would decrypt more, so it is not put in force.
    result = restore(needs_files)
    assert result["in_draft"] and ok(new.get("/config"))["document"] == document
    for lacking in ("the list ours", "policy.bypass_files", "192.0.2.7"):
        assert lacking in str(result["warnings"])
    assert "the draft has edits" in str(restore(needs_files)["warnings"])
    commit(new, {"lists": [{"name": "ours", "file": upload(new, private.read_text())}]})
    assert ok(new.get("/config"))["document"]["timeouts"]["idle_seconds"] == 88


def test_a_restore_turns_no_output_on_and_drops_one_that_lacks_its_file(start_api, root):
    sensor = {"name": "sensor", "kind": "vxlan", "address": f"127.0.0.1:{free_port()}"}
    reader = {"name": "reader", "kind": "pcap_over_ip", "listen": f"127.0.0.1:{free_port()}", "tls": True}
    leaf = root.leaf("box.example")
    reader |= {"tls_certificate": str(leaf.cert_file), "tls_key": str(leaf.key_file)}
    rule = {"action": "inspect", "names": ["a.example"], "outputs": ["reader", "sensor"]}
    saved = back_up(start_api(NO_OUTPUTS | {"outputs": [sensor, reader], "rules": [rule]}).admin)
    new = start_api(NO_OUTPUTS).admin
    warnings = str(ok(new.post("/backups/restore", content=saved, headers=WITH_PASSPHRASE))["warnings"])
    document = ok(new.get("/config"))["document"]
    assert (document["outputs"], document["rules"][0]["outputs"]) == ([sensor | {"enabled": False}], ["sensor"])
    assert "sensor was on in the backup" in warnings and "the output reader needs" in warnings


def test_a_restore_revives_nothing_and_erases_nothing(start_api, tls_origin):
    api = start_api(NO_OUTPUTS)
    admin, operator, first_ca = api.admin, api.as_role("operator"), active_id(api.daemon)
    ok(admin.post("/users", json=ALICE | {"role": "operator"}))
    destination = ok(admin.post("/destinations", json=SPLUNK))
    commit(admin, {"mirror": {"pcap": "output:plain.pcapng"}, "timeouts": {"idle_seconds": 77}})
    saved = back_up(admin, logs=True)

    round_trip(api.daemon, tls_origin())
    second_ca = ok(admin.post("/ca/generate", json={}))["authority"]["id"]
    ok(admin.post(f"/ca/{second_ca}/activate"))
    ok(admin.post(f"/ca/{first_ca}/retire"))
    ok(admin.delete("/users/alice"))
    ok(admin.delete(f"/tokens/{ok(operator.get('/tokens'))['items'][0]['id']}"))
    ok(admin.delete(f"/destinations/{destination['id']}"))
    commit(admin, {"mirror": None, "timeouts": {"idle_seconds": 88}})
    audit = ok(admin.get("/audit", params={"limit": 500}))["items"]

    ok(admin.post("/backups/restore", content=saved, headers=WITH_PASSPHRASE))
    document = api.daemon.control("config")["document"]
    assert document["timeouts"]["idle_seconds"] == 77 and not document.get("mirror", {}).get("pcap")
    assert stages(api.daemon) == {second_ca: "active", first_ca: "retired"}
    assert operator.get("/status").status_code == api.client().post("/session", json=ALICE).status_code == 401
    (back,) = ok(admin.get("/destinations"))["items"]
    with api.ctx.sessions() as db:
        assert (
            not back["enabled"] and api.ctx.vault.open(db.get(DestinationRow, back["id"]).sealed_secret) == "hec-token"
        )
    after = ok(admin.get("/audit", params={"limit": 500}))["items"]
    assert all(entry in after for entry in audit) and ok(admin.get("/audit/verify"))["ok"]
    assert ok(admin.post("/ca/ledger/verify"))["entries"] == 1

    ok(admin.post("/backups/restore?allow_sensitive=true", content=saved, headers=WITH_PASSPHRASE))
    assert api.daemon.control("config")["document"]["mirror"]["pcap"] == "output:plain.pcapng"


def test_a_refused_restore_says_why_and_changes_nothing(shared_api):
    admin = shared_api.admin
    ok(admin.post("/users", json=ALICE | {"role": "auditor"}))
    saved = back_up(admin)
    ok(admin.delete("/users/alice"))
    commit(admin, {"tests": [{"host": "a.example", "expect": "inspect"}]})
    before = shared_api.daemon.control("config")

    def flipped(at):
        return saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :]

    newer = saved[: len(envelope.MAGIC)] + b"\x02" + saved[len(envelope.MAGIC) + 1 :]
    cases = [(saved[:-1], "truncated"), (saved[:20], "truncated"), (b"PK", "not_a_backup"), (newer, "newer_format")]
    for content, code in [*cases, (flipped(20), "damaged"), (flipped(500), "damaged")]:
        assert refusal(admin.post("/backups/restore", content=content, headers=WITH_PASSPHRASE)) == (422, code)
    guess = {"X-Margay-Passphrase": "something%20else"}
    assert refusal(admin.post("/backups/restore", content=saved, headers=guess)) == (422, "wrong_passphrase")
    # It would drop the stored test.
    assert refusal(admin.post("/backups/restore", content=saved, headers=WITH_PASSPHRASE)) == (409, "sensitive")
    assert shared_api.daemon.control("config") == before
    assert "alice" not in str(ok(admin.get("/users")))
    assert "backup.restore_failed" in audited(admin)


def test_a_member_that_unpacks_beyond_its_bound_is_not_read(tmp_path):
    file = io.BytesIO()
    with archive.writing(file, PASSPHRASE) as saved:
        saved.add("zeros", [bytes(4 << 20)])
    with archive.reading(file, PASSPHRASE, tmp_path) as saved, pytest.raises(Problem, match="too large"):
        next(saved.chunks("zeros", most_bytes=1 << 20))


def test_the_schedule_makes_one_when_due_and_keeps_its_count(shared_api):
    admin, folder = shared_api.admin, shared_api.ctx.folder / "backups"
    assert refusal(admin.put("/settings/backup", json={"enabled": True})) == (422, "invalid")
    shown = ok(admin.put("/settings/backup", json={"enabled": True, "keep": 2, "passphrase": PASSPHRASE}))
    assert shown["has_passphrase"] and "Boxk" not in str(shown)
    old = [f"margay-2020010{day}T000000.000Z-scheduled.backup" for day in (2, 1)]
    for name in old:
        (folder / name).touch()
    shared_api.run_job("backups.scheduled")
    shared_api.run_job("backups.scheduled")
    made, *rest = (one["name"] for one in ok(admin.get("/backups"))["items"] if one["scheduled"])
    assert rest == old[:1]
    assert ok(admin.post(f"/backups/{made}/restore", json={"passphrase": PASSPHRASE}))["cas"] == 0
