"""What a signer does, and refuses, for a fleet. tests/cluster/test_fleet_ca.py has the whole fleet."""

import json

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from lab.ca import active_id, authorities, ca, certificate_of, encoded, exported, refusal_code
from lab.hsm import Token
from lab.pki import extension, make_key

PASSPHRASE = "a long enough passphrase"
# What a release without fleets takes: it refuses any other field or stage.
RELEASED_FIELDS = {"stage", "since", "certificate", "chain", "csr", "key", "borrowed", "canary_networks", "crl"}
RELEASED_STAGES = {"pending", "staged", "canary", "active", "previous", "retired"}


def fleet_root(daemon, **fields):
    return ca(daemon, "fleet_generate", **fields)["authority"]["id"]


def fleet_roots(daemon):
    return {root["id"]: root for root in ca(daemon, "fleet_status")["fleet_roots"]}


def greedy_request(key):
    """It asks for another's name, and for CAs below it."""
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string("CN=Other"))
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=5), critical=True)
    return builder.sign(key, hashes.SHA256())


def pem(thing):
    return thing.public_bytes(Encoding.PEM).decode()


def signed(holder, root_id, csr):
    reply = ca(holder, "fleet_sign", id=root_id, node="edge", csr=csr)
    return x509.load_pem_x509_certificate(reply["certificate"].encode())


def enrol(holder, root_id, member):
    """Returns the id and the serial of the member's new CA."""
    certificate = signed(holder, root_id, ca(member, "csr")["csr"])
    files = [encoded(pem(certificate).encode()), encoded(exported(holder, root_id))]
    return ca(member, "import", files=files)["authority"]["id"], f"{certificate.serial_number:x}"


def test_the_root_signs_only_its_template_and_records_it(start_daemon):
    daemon = start_daemon({"ca": {"url": "http://ca.test"}})
    root_id, key = fleet_root(daemon, organisation="Example"), make_key("p256")
    root, node = certificate_of(daemon, root_id), signed(daemon, root_id, pem(greedy_request(key)))
    node.verify_directly_issued_by(root)
    assert [extension(one, x509.BasicConstraints).path_length for one in (root, node)] == [1, 0]
    assert node.public_key() == key.public_key()
    assert node.subject.rfc4514_string().startswith("CN=Margay node edge ")
    assert node.not_valid_after_utc == root.not_valid_after_utc
    (point,) = extension(node, x509.CRLDistributionPoints)
    assert point.full_name[0].value == f"http://ca.test/{root_id[:16]}.crl"
    entry = ca(daemon, "ledger_find", certificate=encoded(pem(node).encode()))["entry"]
    assert (entry["issuer"], entry["names"]) == (root_id, ["edge"])
    assert ca(daemon, "ledger_verify")["entries"] == 1

    good = greedy_request(key)
    der = good.public_bytes(Encoding.DER)
    unproven = x509.load_der_x509_csr(der[:-1] + bytes([der[-1] ^ 1]))
    weak = greedy_request(make_key("rsa1024"))
    for node_name, csr in [("a", "nonsense"), ("a", pem(unproven)), ("a", pem(weak)), ("a\nb", pem(good))]:
        assert refusal_code(daemon, "fleet_sign", id=root_id, node=node_name, csr=csr) == "unusable"
    assert refusal_code(daemon, "fleet_sign", id=active_id(daemon), node="a", csr=pem(good)) == "wrong_stage"
    assert refusal_code(daemon, "fleet_revoke", id=root_id, serial="12") == "bad_request"
    for action in ("activate", "discard", "retire"):
        assert refusal_code(daemon, action, id=root_id) == "wrong_stage"
    assert root_id not in authorities(daemon)
    assert pem(root) not in daemon.ca.read_text()


def test_a_root_in_a_token_signs_and_is_destroyed_there(start_daemon, cleanup):
    token = cleanup(Token())
    daemon = start_daemon(token.config, env=token.env)
    root_id = fleet_root(daemon, store=token.store)
    enrol(daemon, root_id, daemon)
    assert "never extractable" in token.private_keys()
    ca(daemon, "fleet_retire", id=root_id)
    assert "never extractable" not in token.private_keys()


def test_a_node_publishes_only_crls_of_its_hierarchy_and_never_unrevokes(start_daemon):
    holder, member = start_daemon(), start_daemon()
    root_id, stranger = fleet_root(holder), fleet_root(holder)
    _, serial = enrol(holder, root_id, member)
    root, before = exported(holder, root_id).decode(), encoded(exported(holder, root_id, "crl"))
    ca(member, "fleet_publish", certificate=root, crl=before)
    ca(holder, "fleet_revoke", id=root_id, serial=serial)
    ca(member, "fleet_publish", certificate=root, crl=encoded(exported(holder, root_id, "crl")))

    member.stop()
    member = start_daemon(state=member.state)
    foreign = encoded(exported(holder, stranger, "crl"))
    assert refusal_code(member, "fleet_publish", certificate=root, crl=before) == "stale"
    assert refusal_code(member, "fleet_publish", certificate=root, crl=foreign) == "bad_signature"
    assert refusal_code(member, "fleet_publish", certificate=root, crl=encoded(b"nonsense")) == "bad_request"
    other = exported(holder, stranger).decode()
    assert refusal_code(member, "fleet_publish", certificate=other, crl=foreign) == "unrelated"
    assert ca(member, "fleet_status")["crls"][root_id] == ca(holder, "fleet_status")["crls"][root_id]


def test_a_root_is_locked_backed_up_and_retired_like_any_ca(start_daemon):
    daemon = start_daemon()
    first, root_id = active_id(daemon), fleet_root(daemon)
    own_id, serial = enrol(daemon, root_id, daemon)
    ca(daemon, "activate", id=own_id)
    ca(daemon, "fleet_revoke", id=root_id, serial=serial)
    backup = ca(daemon, "backup", passphrase=PASSPHRASE)["data"]
    ca(daemon, "set_passphrase", new_passphrase=PASSPHRASE)
    daemon.stop()

    stored = json.loads((daemon.state / "signer/authorities.json").read_text())
    assert (stored.keys(), stored["format"]) == ({"format", "authorities"}, 2)
    assert all(one.keys() == RELEASED_FIELDS and one["stage"] in RELEASED_STAGES for one in stored["authorities"])

    daemon, csr = start_daemon(state=daemon.state), pem(greedy_request(make_key("p256")))
    assert refusal_code(daemon, "fleet_sign", id=root_id, node="a", csr=csr) == "locked"
    assert root_id in ca(daemon, "unlock", passphrase=PASSPHRASE)["unlocked"]
    assert refusal_code(daemon, "fleet_retire", id=root_id) == "wrong_stage"
    ca(daemon, "activate", id=first)
    assert ca(daemon, "fleet_retire", id=root_id)["authority"]["key"]["state"] == "destroyed"
    assert [f"{one.serial_number:x}" for one in x509.load_der_x509_crl(exported(daemon, root_id, "crl"))] == [serial]
    ca(daemon, "restore", data=backup, passphrase=PASSPHRASE)
    assert fleet_roots(daemon)[root_id]["stage"] == "retired"
    assert "PRIVATE KEY" not in (daemon.state / "signer/fleet-roots.json").read_text()

    spare = start_daemon()
    ca(spare, "restore", data=backup, passphrase=PASSPHRASE)
    assert fleet_roots(spare)[root_id]["revoked"] == [serial]
    signed(spare, root_id, csr).verify_directly_issued_by(certificate_of(daemon, root_id))
