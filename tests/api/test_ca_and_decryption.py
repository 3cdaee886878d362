"""The CA's rollover, the switch, suggestions, exemptions and captures, through the API."""

import contextlib
import json
import plistlib
import ssl

from lab.ca import encoded
from lab.client import Client, client_context, round_trip
from lab.daemon import NAME
from lab.pki import Identity
from lab.resources import audited, commit, ok, refusal

PHONE = "127.0.0.2"


def stages(client):
    return {one["id"]: one["stage"] for one in ok(client.get("/ca"))["items"]}


def test_a_rollover_from_generation_to_retirement(api, tls_origin):
    admin, (old,) = api.admin, stages(api.admin)
    assert refusal(api.as_role("operator").post("/ca/generate", json={})) == (403, "forbidden")
    made = ok(admin.post("/ca/generate", json={"common_name": "Next <CA>", "days": 400}), 201)["authority"]
    new = made["id"]
    assert made["steps"] == ["canary", "activate", "discard"]

    roots = ok(api.anonymous.get("/public/ca"))["items"]
    assert [(root["sha256"], root["active"]) for root in roots] == [(old, True), (new, False)]
    files = {
        form: api.anonymous.get(path.removeprefix("/api/v1")).content for form, path in roots[1]["downloads"].items()
    }
    assert files["pem"] == admin.get(f"/ca/{new[:8]}/export").content
    assert plistlib.loads(files["mobileconfig"])["PayloadContent"][0]["PayloadContent"] == files["crt"]

    ok(admin.post(f"/ca/{new}/canary", json={"networks": ["127.0.0.0/8"]}))
    round_trip(api.daemon, tls_origin())
    clients = api.daemon.wait_until(lambda: ok(admin.get(f"/ca/{new}/clients"))["items"], "a client")
    assert [(client["address"], client["ready"]) for client in clients] == [("127.0.0.1", True)]
    assert ok(admin.post("/ca/rollback"))["authority"]["stage"] == "staged"
    assert refusal(admin.post(f"/ca/{old}/retire")) == (409, "wrong_stage")
    ok(admin.post(f"/ca/{new}/activate"))
    ok(admin.post(f"/ca/{old}/retire"))
    assert stages(admin) == {new: "active", old: "retired"}
    assert refusal(api.anonymous.get(f"/public/ca/{old}/pem")) == (404, "not_found")
    assert refusal(admin.post("/ca/00000000/activate")) == (404, "unknown_id")
    assert {"ca.generate", "ca.canary", "ca.rollback", "ca.retire_failed", "ca.retire"} <= set(audited(admin))

    entry = json.loads(admin.get("/ca/ledger/export").content.splitlines()[0])
    serial = entry["event"]["certificate"]["serial"]
    assert NAME in ok(admin.post("/ca/ledger/find", json={"serial": serial}))["entry"]["names"]
    assert ok(admin.post("/ca/ledger/verify"))["entries"] == 1
    assert ok(admin.post("/ca/ledger/trim", json={"through": 1}))["trimmed"] == 1


def test_imports_requests_and_passphrases_leave_no_secret_in_the_audit(shared_api, tmp_path):
    admin, own = shared_api.admin, Identity.root(tmp_path, "Our CA")
    request = ok(admin.post("/ca/csr", json={"common_name": "Sub"}), 201)
    assert request["csr"].encode() == admin.get(f"/ca/{request['authority']['id']}/export?format=csr").content
    ok(admin.delete(f"/ca/{request['authority']['id']}"))

    files = [encoded(own.cert_file.read_bytes()), encoded(own.key_file.read_bytes())]
    assert refusal(admin.post("/ca/import", json={"files": files[:1]})) == (422, "no_key")
    store = {"kind": "encrypted", "passphrase": "hush-one"}
    imported = ok(admin.post("/ca/import", json={"files": files, "store": store}), 201)["authority"]
    assert (imported["stage"], imported["key"]["store"]) == ("staged", "encrypted")
    wrong = {"passphrase": "hush-two", "new_passphrase": None}
    assert refusal(admin.put("/ca/passphrase", json=wrong)) == (422, "wrong_passphrase")
    assert ok(admin.post("/ca/unlock", json={"passphrase": "hush-one"}))["unlocked"] == [imported["id"]]
    assert ok(admin.put("/ca/passphrase", json={"new_passphrase": None}))["keys"] == 2

    saved = ok(admin.post("/ca/backup", json={"passphrase": "hush-three"})).content
    ok(admin.delete(f"/ca/{imported['id']}"))
    assert ok(admin.post("/ca/restore", json={"data": encoded(saved), "passphrase": "hush-three"}))["restored"] == 1
    audit = admin.get("/audit", params={"limit": 500}).text
    assert "ca.restore" in audit and "hush-" not in audit and files[1][:60] not in audit


def test_an_operator_stops_decryption_and_only_an_administrator_resumes_it(shared_api):
    operator = shared_api.as_role("operator")
    ok(operator.put("/decryption", json={"decrypting": False}))
    assert refusal(operator.put("/decryption", json={"decrypting": True})) == (403, "forbidden")
    assert not shared_api.daemon.control("status")["decrypting"]
    ok(shared_api.admin.put("/decryption", json={"decrypting": True}))
    assert ok(operator.get("/decryption"))["decrypting"]


def test_suggestions_and_exemptions_follow_the_privacy_settings(start_api, tls_origin, root):
    api, origin = start_api({"pinning": {"auto_bypass": True}}), tls_origin(identity=root.leaf(NAME, "other.test"))
    admin = api.admin

    def visit(name, trusted):
        with Client(api.daemon, source=PHONE).connect(origin) as client, contextlib.suppress(ssl.SSLError):
            client.handshake(name, client_context(trusted)).echoes()
            client.finish()
        return client.event()

    visit("other.test", api.daemon.ca)
    (exemption,) = api.daemon.wait_until(
        lambda: visit(NAME, root.cert_file) and ok(admin.get("/exemptions"))["items"], "an exemption"
    )
    # Refusals that a worker has yet to report would earn another exemption after this one is ended.
    api.daemon.wait_until(
        lambda: sum(api.daemon.control("counters")["reasons"].values()) >= len(api.daemon.events()), "every report"
    )
    (suggestion,) = ok(admin.get("/suggestions"))["items"]
    assert (suggestion["kind"], suggestion["name"], suggestion["client"]) == ("pinning", NAME, PHONE)
    assert (exemption["name"], exemption["client"]) == (NAME, PHONE)

    ok(admin.put("/settings/log", json={"omit_bypassed_names": True, "pseudonymise_clients": True}))
    assert PHONE not in str(ok(admin.get("/suggestions")))
    hidden = str(ok(admin.get("/exemptions")))
    assert exemption["id"] in hidden and PHONE not in hidden and NAME not in hidden

    ok(admin.put(f"/suggestions/{suggestion['id']}/dismissal"))
    assert ok(admin.get("/suggestions"))["items"] == []
    assert ok(admin.get("/suggestions?dismissed=true"))["items"][0]["dismissed_until"]
    ok(admin.delete(f"/suggestions/{suggestion['id']}/dismissal"))
    assert len(ok(admin.get("/suggestions"))["items"]) == 1
    ok(admin.delete(f"/exemptions/{exemption['id']}"))
    assert api.daemon.control("exemptions")["exemptions"] == []


def test_only_an_administrator_gets_a_capture_and_that_is_audited(shared_api, tls_origin):
    admin = shared_api.admin
    commit(admin, {"mirror": {"pcap": "output:plain.pcapng"}, "events": {"file": "output:events.jsonl"}})
    with Client(shared_api.daemon).connect(tls_origin()) as client:
        client.handshake().send(b"words in the clear")
        shared_api.daemon.wait_until(lambda: b"in the clear" in admin.get("/captures/plain.pcapng").content, "them")
    assert [(one["name"], one["growing"]) for one in ok(admin.get("/captures"))["items"]] == [("plain.pcapng", True)]
    assert refusal(shared_api.as_role("operator").get("/captures/plain.pcapng")) == (403, "forbidden")
    (shared_api.ctx.state / "outputs/link").symlink_to("plain.pcapng")
    for name in ("events.jsonl", "link", "%2E%2E", "..%2Fca.pem"):
        assert admin.get(f"/captures/{name}").status_code == 404
    assert "capture.download" in audited(admin)
