"""Which changes count as sensitive."""

import pytest

from lab.managed import apply, edited, upload

PAYROLL = {"name": "payroll", "protected": True, "entries": [".pay.test"]}
UNIONS = {"name": "unions", "protected": True, "entries": ["union.test"]}
WATCHED = {"name": "watched", "entries": ["watched.test"]}
LISTS = [PAYROLL, UNIONS, WATCHED]
GUARD = {"name": "guard", "action": "bypass", "lists": ["unions"]}
QUIET = {"name": "quiet", "action": "inspect", "names": ["quiet.test"], "outputs": []}
WATCH = {"name": "watch", "action": "inspect", "lists": ["watched"]}
RULES = [GUARD, QUIET, WATCH]
TEST = {"name": "pay", "host": "www.pay.test", "clients": ["10.0.0.0/8"], "expect": "never_decrypted"}
BASE = {
    "mirror": {"pcap": None},
    "policy": {"bypass_lists": ["finance", "pinning", "payroll"]},
    "lists": LISTS,
    "rules": RULES,
    "tests": [TEST],
}


def inspect(**conditions):
    return {"name": "new", "action": "inspect", **conditions}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, None),
        ({"mirror": {"pcap": "output:m.pcapng"}}, "turns the plaintext mirror on"),
        ({"rules": [GUARD, QUIET | {"outputs": ["capture"]}, WATCH]}, '"quiet" sends plaintext'),
        ({"rules": [GUARD, QUIET | {"outputs": ["pcap"]}, WATCH]}, None),
        ({"rules": [GUARD, WATCH]}, '"quiet" may no longer keep'),
        ({"rules": [GUARD, WATCH, QUIET]}, '"quiet" may no longer keep'),
        ({"rules": [GUARD, QUIET | {"name": "renamed", "note": "x"}, WATCH]}, None),
        ({"tests": []}, 'test "pay" is removed or weakened'),
        ({"tests": [TEST | {"clients": ["10.1.0.0/16"]}]}, 'test "pay" is removed or weakened'),
        ({"tests": [TEST | {"clients": []}]}, None),
        ({"lists": [PAYROLL | {"entries": ["www.pay.test"]}, UNIONS, WATCHED]}, "payroll is edited"),
        ({"lists": [PAYROLL | {"protected": False}, UNIONS, WATCHED]}, "payroll is no longer protected"),
        ({"lists": [PAYROLL | {"note": "x"}, UNIONS, WATCHED]}, None),
        ({"lists": [*LISTS, {"name": "finance", "format": "plain"}]}, "finance is edited"),
        ({"lists": [PAYROLL, WATCHED], "rules": [QUIET, WATCH]}, "unions is removed"),
        ({"policy": {"bypass_lists": ["payroll"]}}, "finance is taken out"),
        ({"policy": {"bypass_lists": ["finance", "payroll"]}}, None),
        ({"rules": [GUARD | {"enabled": False}, QUIET, WATCH]}, "unions is no longer kept"),
        ({"rules": [GUARD | {"ports": [443]}, QUIET, WATCH]}, "unions is no longer kept"),
        ({"rules": [*RULES, inspect(clients=["192.0.2.0/24"])]}, 'payroll is shadowed by rule "new"'),
        ({"rules": [*RULES, inspect(names=["hr.pay.test"])]}, 'payroll is shadowed by rule "new"'),
        ({"rules": [*RULES, inspect(names=["other.test"])]}, None),
        ({"rules": [*RULES, inspect(names=["union.test"])]}, None),
        ({"rules": [inspect(names=["union.test"]), *RULES]}, 'unions is shadowed by rule "new"'),
        ({"lists": [PAYROLL, UNIONS, WATCHED | {"entries": ["hr.pay.test"]}]}, 'payroll is shadowed by rule "watch"'),
        ({"rules": [{"action": "bypass", "names": ["other.test"]}, *RULES]}, None),
    ],
)
def test_a_change_is_judged(shared_daemon, settings, expected):
    daemon = shared_daemon(BASE)
    found = daemon.control("check", document=edited(daemon, **settings))["sensitive"]
    assert any(expected in text for text in found) if expected else found == [], found


def test_a_sensitive_change_needs_leave(start_daemon, root):
    daemon = start_daemon(BASE | {"mirror": {}})

    def serving(name):
        leaf = root.leaf(name)
        certificate, key = (upload(daemon, path.read_bytes()) for path in (leaf.cert_file, leaf.key_file))
        return edited(daemon, inbound=[{"destinations": ["192.0.2.1"], "certificate": certificate, "key": key}])

    assert apply(daemon, serving("www.own.test"))["sensitive"] == []
    shadowing = serving("hr.pay.test")
    assert apply(daemon, shadowing, False)["code"] == "sensitive"
    assert daemon.control("config")["serial"] == 1
    assert apply(daemon, shadowing, allow_sensitive=True)["sensitive"] == [
        "protected list payroll is shadowed by inbound #1"
    ]
    moved = daemon.control("check", document=edited(daemon, mirror={"pcap": "output:m", "disk_mib": 4096}))
    assert [text.split()[0] for text in moved["sensitive"]] == ["mirror.pcap", "mirror.disk_mib"]


def test_a_stored_secret_cannot_be_sent_elsewhere(start_daemon, root):
    daemon, leaf = start_daemon(), root.leaf()
    certificate, key = (upload(daemon, path.read_bytes()) for path in (leaf.cert_file, leaf.key_file))
    password = upload(daemon, b"the parent's password")
    parent = {"proxy": "127.0.0.1:1", "user": "margay", "password_file": password}
    inbound = [{"destinations": ["192.0.2.1"], "certificate": certificate, "key": key}]
    apply(daemon, edited(daemon, parent=parent, inbound=inbound))

    moved = daemon.control("check", document=edited(daemon, parent=parent | {"proxy": "127.0.0.1:2"}))
    assert moved["sensitive"] == ["parent.proxy sends the stored password to another proxy"]
    for field, settings in [
        ("lists.0.file", {"lists": [{"name": "peek", "file": key}]}),
        ("lists.0.file", {"lists": [{"name": "peek", "file": password}]}),
        ("parent.password_file", {"parent": parent | {"password_file": key}}),
    ]:
        refusal = daemon.control("check", check=False, document=edited(daemon, **settings))
        assert refusal["field"] == field and "holds a secret" in refusal["error"]
