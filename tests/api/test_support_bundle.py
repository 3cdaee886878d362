"""The support bundle: what it says of a box, and what it never holds."""

import hashlib
import re
import sys

import pyotp
from sqlalchemy import text

from lab.client import Client, connect_tls, refused
from lab.process import REPOSITORY, free_port, run, wait_for
from lab.resources import commit, ok, upload
from lab.scratch_box import ScratchBox
from lab.stack import PASSWORD
from lab.support import found_in, parts_of
from margay_mgmt.alarms.service import raise_alarm
from margay_mgmt.core.context import open_context
from margay_mgmt.support.redaction import redacted

CLIENT = "127.77.88.99"
HISTORY = {
    "a visited name": "visited-clinic.test",
    "a refused name": "refused-lawyer.test",
    "a bypassed name": "bypassed-bank.test",
    "a name without a dot": "payrollbox",
    "a client": CLIENT,
    "plaintext": "GET /diagnosis?card=4111111111111111",
}
TYPED = (
    "hec", "kafka", "search", "oidc", "backup", "parent", "pin", "ca", "bgp", "url", "query", "note", "comment",
    "mistyped", "alarm", "exception",
)  # fmt: skip
SECRETS = {kind: f"planted_{kind}_5f3a9c" for kind in TYPED}


def plant_settings(admin, key_pair):
    tls = {"client_certificate": key_pair.pem.decode(), "client_key": key_pair.key_file.read_text()}
    nowhere = f"127.0.0.1:{free_port()}"
    for kind, settings in {
        "hec": {"kind": "splunk", "url": f"https://{nowhere}/{SECRETS['url']}"},
        "search": {"kind": "elasticsearch", "url": f"https://{nowhere}"} | tls,
        "kafka": {"kind": "kafka", "url": f"tls://{nowhere}", "username": "margay"},
    }.items():
        ok(admin.post("/destinations", json={"name": kind, "secret": SECRETS[kind], "enabled": False} | settings))
    ok(admin.put("/settings/oidc", json={"issuer": f"https://{nowhere}", "client_secret": SECRETS["oidc"]}))
    ok(admin.put("/settings/backup", json={"passphrase": SECRETS["backup"]}))
    system = ok(admin.get("/system/settings"))
    system["settings"]["cluster"]["bgp"]["neighbors"] = [
        {"address": "192.0.2.1", "as": 65001, "password": SECRETS["bgp"]}
    ]
    ok(admin.put("/system/settings", json={"settings": system["settings"], "base_serial": system["serial"]}))
    parent, pin, passphrase = (upload(admin, SECRETS[kind], "password") for kind in ("parent", "pin", "ca"))
    key, certificate = upload(admin, tls["client_key"], "key"), upload(admin, key_pair.pem, "certificates")
    document = {
        "parent": {"proxy": nowhere, "user": "margay", "password_file": parent, "except": ["*.test"]},
        "ca": {"pin_file": pin, "passphrase_file": passphrase},
        "inbound": [{"destinations": ["192.0.2.7"], "certificate": certificate, "key": key}],
        "lists": [{"name": "feed", "url": f"http://{nowhere}/list?key={SECRETS['query']}", "note": SECRETS["note"]}],
        "tests": [{"host": HISTORY["a visited name"], "clients": [CLIENT], "expect": "inspect"}],
    }
    commit(admin, document, comment=SECRETS["comment"])
    ok(admin.post("/bypasses", json={"name": HISTORY["a bypassed name"], "client": CLIENT, "proof": False}))
    # A stored file is named by its hash, against which a password could be guessed.
    return {"a client's key": tls["client_key"], "a password's hash": parent.removeprefix("stored:")}


def plant_accounts(stack, admin):
    stack.client().post("/session", json={"name": SECRETS["mistyped"], "password": "in the wrong field"})
    token = ok(admin.post("/tokens", json={"name": "ctl"}))["secret"]
    seed = ok(admin.post("/account/totp", json={"password": PASSWORD}))["secret"]
    codes = ok(admin.put("/account/totp", json={"code": pyotp.TOTP(seed).now()}))["recovery_codes"]
    return {
        "a password": PASSWORD,
        "the set-up code": stack.setup_code,
        "a token": token,
        "a session": "\n".join([admin.headers["X-Margay-CSRF"], *admin.cookies.values()]),
        "an authenticator": "\n".join([seed, *codes]),
    }


def plant_traffic(stack, admin, tls_origin, root):
    name = HISTORY["a visited name"]
    origin = tls_origin(identity=root.leaf(name))
    with connect_tls(stack, origin, name) as client:
        assert client.echoes(HISTORY["plaintext"].encode())
    refused(stack, origin, HISTORY["a refused name"])
    with Client(stack, source=CLIENT) as client:
        client.connect((name, origin.address[1]))
    wait_for(lambda: HISTORY["plaintext"].encode() in stack.pcap.read_bytes(), "the plaintext in the mirror")
    seen = (name, HISTORY["a refused name"], CLIENT)
    wait_for(lambda: all(word in admin.get("/flows").text for word in seen), "the flow log", interval=0.2)
    ok(admin.get("/flows", params={"filter": f"name:{name}"}))


def plant_trouble(stack, admin):
    """Free text in an alarm, in a destination's error, and in the API's log. Returns what the database keeps sealed."""
    ctx = open_context(stack.state)
    with ctx.sessions.begin() as db:
        raise_alarm(db, ctx, "planted", f"{SECRETS['alarm']} at {HISTORY['a visited name']}")
        db.execute(text("UPDATE siem_destinations SET last_error = :echo"), {"echo": SECRETS["hec"]})
        db.execute(text(f"ALTER TABLE users ADD CONSTRAINT {SECRETS['exception']} CHECK (name <> 'doomed')"))
        sealed = {
            "hashes": "\n".join(db.scalars(text("SELECT password_hash FROM users"))),
            "sealed secrets": "\n".join(db.scalars(text("SELECT sealed_secret FROM siem_destinations"))),
            "the vault's key": ctx.vault.export(),
        }
    ctx.engine.dispose()
    assert admin.post("/users", json={"name": "doomed", "role": "auditor"}).status_code == 500
    wait_for(lambda: SECRETS["exception"] in (stack.state / "mgmt/logs/api.log").read_text(), "the failure in the log")
    return sealed


def keys_on_disk(state):
    files = (file for file in state.rglob("*") if file.is_file() and "postgres" not in file.parts)
    # The signer keeps its PEM inside JSON.
    texts = {str(file): file.read_text("latin-1").replace("\\n", "\n") for file in files}
    keys = {name: re.findall(r"(?s)BEGIN [A-Z ]*PRIVATE KEY-----(.*?)-----", text) for name, text in texts.items()}
    return {name: "".join(found) for name, found in keys.items() if found}


def test_a_bundle_describes_the_box_and_holds_nothing_that_was_planted(
    cleanup, start_stack, tls_origin, root, tmp_path
):
    box = ScratchBox(tmp_path / "box")
    cleanup(box.serve())
    hosts = {HISTORY[kind]: ["127.0.0.1"] for kind in HISTORY if "name" in kind}
    stack = start_stack(
        {"dns": {"hosts": hosts}, "mirror": {"pcap": "output:plain.pcapng"}}, system_socket=box.paths.socket
    )
    stack.pcap = stack.state / "outputs/plain.pcapng"
    admin = stack.signed_in()
    ctl = [sys.executable, "-m", "margay_mgmt.ctl", "--profile", tmp_path / "ctl.json"]
    env = {"PYTHONPATH": str(REPOSITORY / "src/mgmt-api")}
    run(*ctl, "login", stack.url, "--ca", stack.certificate, "--user", "admin", stdin=PASSWORD.encode(), env=env)
    plant_traffic(stack, admin, tls_origin, root)
    planted = HISTORY | SECRETS | plant_settings(admin, root.leaf("shop.test"))
    planted |= plant_accounts(stack, admin) | plant_trouble(stack, admin)
    keys = keys_on_disk(stack.state)
    assert len(keys) >= 4  # the CA's, the leaves', the console's and the upload

    run(*ctl, "support-bundle", env=env, cwd=tmp_path)

    bundle = (tmp_path / "margay-support.tar.gz").read_bytes()
    assert found_in(bundle, planted | keys | {"what belongs there": "config.commit"}) == ["what belongs there"]
    parts = parts_of(bundle)
    assert (parts["manifest"]["format"], parts["manifest"]["missing"]) == (1, {})
    assert parts["status"]["version"] == ok(admin.get("/status"))["version"]
    assert parts["counters"]["reasons"] == ok(admin.get("/counters"))["reasons"]
    assert [(rule["action"], rule["names"]) for rule in parts["configuration"]["rules"]] == [("bypass", "(1 removed)")]
    assert [each["kind"] for each in parts["destinations"]] == ["splunk", "elasticsearch", "kafka"]
    assert "planted" in [alarm["kind"] for alarm in parts["alarms"]["up"]]
    assert parts["system-settings"]["settings"]["cluster"]["bgp"]["neighbors"][0]["address"] == "192.0.2.1"
    assert parts["failures"][0]["exception"] == "psycopg.errors.CheckViolation"
    [entry] = ok(admin.get("/audit", params={"action": "support.bundle"}))["items"]
    assert (entry["actor"], entry["detail"]["sha256"]) == ("admin", hashlib.sha256(bundle).hexdigest())


def test_a_box_whose_daemon_is_down_still_gives_one(api):
    api.daemon.stop()
    parts = parts_of(ok(api.admin.post("/support-bundle")).content)
    missing = parts["manifest"]["missing"]
    assert (missing["status"], missing["system"]) == ("daemon_unavailable", "not_an_appliance")
    assert parts["database"]["bytes"] > 0


def test_text_in_a_place_that_nobody_named_is_removed():
    value = {"kind": "a", "new": {"kind": "b", "n": 1, "all": ["c", "d"]}, "by_host": {"a.example": 2}}
    expected = {"kind": "a", "new": {"kind": "(removed)", "n": 1, "all": "(2 removed)"}, "by_host": "(1 removed)"}
    assert redacted(value, {"kind"}) == expected
