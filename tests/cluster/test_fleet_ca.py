"""One root for three nodes. The tests are one story, in order."""

import contextlib
import ssl
import threading
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from lab.ca import active_id, authorities, ca, encoded, generate
from lab.client import Client, client_context
from lab.daemon import NAME
from lab.fleet import open_fleet
from lab.origin import Origin, server_context
from lab.pki import Identity, extension
from lab.process import run, wait_for
from lab.reports import DAEMONS

CONFIG = {"workers": 1, "ca": {"url": "http://ca.test"}}
PATIENCE = 60


@pytest.fixture(scope="module")
def _fleet(tmp_path_factory, root):
    with open_fleet(tmp_path_factory.mktemp("fleet"), 2, CONFIG, roots=root.cert_file) as fleet:
        yield fleet


@pytest.fixture
def fleet(request, _fleet):
    request.node.stash.setdefault(DAEMONS, []).extend(_fleet.nodes)
    return _fleet


@pytest.fixture(scope="module")
def site(identity):
    with Origin(context=server_context(identity)) as origin:
        yield origin


def post(node, path, status=200, **body):
    reply = node.admin.post(f"/fleet/{path}", json=body)
    assert reply.status_code == status, reply.text
    return reply.json()


def listed(node):
    """The fleet's roots, newest first."""
    return node.admin.get("/fleet/ca").json()["items"]


def wait_states(node, root_id, *states):
    """Of the nodes, by name."""
    seen = {}

    def reached():
        time.sleep(0.2)
        seen.update(next(root for root in listed(node) if root["id"] == root_id))
        return tuple(one["state"] for one in seen["nodes"]) == states

    try:
        wait_for(reached, f"the states {states}", PATIENCE)
    except TimeoutError as error:
        raise AssertionError(seen) from error
    return seen


def trust(node, folder, *root_ids):
    file = folder / f"roots-{'-'.join(map(str, root_ids))}.pem"
    file.write_bytes(b"".join(node.admin.get(f"/fleet/ca/{root_id}/export").content for root_id in root_ids))
    return file


def chain_from(node, site, roots):
    """The leaf, the node's CA and the root, as a client verified them."""
    with Client(node) as client:
        assert client.connect(site).handshake(context=client_context(roots)).echoes()
        chain = [x509.load_der_x509_certificate(der) for der in client.tls.get_verified_chain()]
        client.finish()
    return chain


def objection(chain, publisher, roots):
    """What `openssl verify` says, with the CRLs that the chain names as `publisher` serves them."""
    crls = roots.with_name("crls.pem")
    crls.write_bytes(b"")
    for certificate in chain[:-1]:
        (point,) = extension(certificate, x509.CRLDistributionPoints)
        fetch = ["curl", "--silent", "--fail", "--noproxy", "", "--proxy", publisher.proxy_url]
        if run(*fetch, "--output", roots.with_name("crl.der"), point.full_name[0].value, check=False).returncode:
            return "no CRL"
        with crls.open("ab") as file:
            file.write(x509.load_der_x509_crl(roots.with_name("crl.der").read_bytes()).public_bytes(Encoding.PEM))
    issuer = roots.with_name("issuer.pem")
    issuer.write_bytes(chain[1].public_bytes(Encoding.PEM))
    flags = ["-x509_strict", "-crl_check_all", "-purpose", "sslserver", "-verify_hostname", NAME]
    files = ["-CAfile", roots, "-untrusted", issuer, "-CRLfile", crls]
    verdict = run("openssl", "verify", *flags, *files, stdin=chain[0].public_bytes(Encoding.PEM), check=False)
    return verdict.returncode and str(verdict.stderr)


@contextlib.contextmanager
def traffic(nodes, site, roots):
    """Flow after flow through each node. Yields the roots that each has led to, and asserts that none failed."""
    seen, failures, done = {node.name: [] for node in nodes}, [], threading.Event()

    def keep_visiting(node):
        try:
            while not done.wait(0.01):
                seen[node.name].append(chain_from(node, site, roots)[-1])
        except (OSError, AssertionError) as error:
            failures.append(error)

    threads = [threading.Thread(target=keep_visiting, args=[node]) for node in nodes]
    for thread in threads:
        thread.start()
    try:
        wait_for(lambda: failures or all(seen.values()), "a flow through each node")
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()
        assert not failures


def test_three_nodes_forge_under_three_keys_and_one_root(fleet, site, tmp_path):
    first, second = fleet.nodes
    late = fleet.launch("node3")
    made = post(first, "ca/generate", 201, organisation="Example")
    assert (made["holder"], made["state"]) == ("node1", "staged")
    assert wait_states(second, made["id"], "staged", "staged")["steps"] == ["activate", "retire"]
    post(second, f"ca/{made['id']}/activate")
    wait_states(second, made["id"], "active", "active")
    fleet.join(late.wait_ready())
    wait_states(second, made["id"], "active", "active", "active")

    roots = trust(late, tmp_path, made["id"])
    chains = [chain_from(node, site, roots) for node in fleet.nodes]
    assert len({issuer.public_key().public_numbers() for _, issuer, _ in chains}) == 3
    assert len({top for _, _, top in chains}) == 1
    assert all(node.ca.read_bytes().startswith(roots.read_bytes()) for node in fleet.nodes)
    # A router may send the request for a CRL to any node.
    for chain in chains:
        for node in fleet.nodes:
            wait_for(lambda chain=chain, node=node: not objection(chain, node, roots), f"CRLs at {node.name}")

    assert [len(ca(node, "fleet_status")["fleet_roots"]) for node in fleet.nodes] == [1, 0, 0]
    assert "PRIVATE" not in str(fleet.sql("SELECT * FROM fleet_roots, fleet_subordinates"))
    assert post(first, f"ca/{made['id']}/retire", 409)["code"] == "wrong_stage"


def test_a_rollover_reaches_every_node_and_fails_no_connection(fleet, site, tmp_path):
    first, second, third = fleet.nodes
    old, new = listed(first)[0]["id"], post(second, "ca/generate", 201)["id"]
    old_cas, both = [active_id(node) for node in fleet.nodes], trust(first, tmp_path, old, new)
    with traffic(fleet.nodes, site, both) as seen, Client(third) as long_flow:
        long_flow.connect(site).handshake(context=client_context(both))
        wait_states(first, new, "staged", "staged", "staged")
        rollout = post(third, f"ca/{new}/activate")["rollout"]
        wait_states(first, new, "active", "active", "active")
        wait_states(first, old, "previous", "previous", "previous")
        post(third, f"ca/{old}/retire")
        wait_states(first, old, "retired", "retired", "retired")
        assert long_flow.echoes()
    old_root, new_root = x509.load_pem_x509_certificates(both.read_bytes())
    assert all((tops[0], tops[-1]) == (old_root, new_root) for tops in seen.values())
    wait_for(lambda: first.admin.get(f"/fleet/rollouts/{rollout}").json()["state"] == "done", "the rollout's end")
    for node, ca_id in zip(fleet.nodes, old_cas, strict=True):
        assert authorities(node)[ca_id]["key"]["state"] == "destroyed"
        assert old_root.public_bytes(Encoding.PEM) not in node.ca.read_bytes()
    wait_for(lambda: ca(first, "fleet_status")["fleet_roots"][0]["key"]["state"] == "destroyed", "the old root's end")
    assert post(first, f"ca/{old}/activate", 409)["code"] == "wrong_stage"


def test_a_discarded_ca_is_replaced_and_a_failed_self_test_stops_the_rollout(fleet):
    first = fleet.nodes[0]
    good, before = listed(first)[0]["id"], [active_id(node) for node in fleet.nodes]
    bad = post(first, "ca/generate", 201, exclude=["invalid"])["id"]
    dropped = wait_states(first, bad, "staged", "staged", "staged")["nodes"][2]["ca_id"]
    ca(fleet.nodes[2], "discard", id=dropped)
    wait_states(first, bad, "staged", "staged", "revoked", "staged")
    path = f"/fleet/rollouts/{post(first, f'ca/{bad}/activate')['rollout']}"
    wait_for(lambda: first.admin.get(path).json()["state"] == "failed", "the rollout to fail", PATIENCE)
    (failed,) = (step for step in first.admin.get(path).json()["steps"] if step["state"] == "failed")
    assert "name constraints" in failed["detail"]
    assert [active_id(node) for node in fleet.nodes] == before

    # As if the first node had died during its self-test, and the second had joined after the failure.
    ca(first, "activate", id=listed(first)[0]["nodes"][0]["ca_id"])
    fleet.sql("UPDATE fleet_nodes SET joined_at = now() WHERE name = 'node2'")
    assert first.admin.post(f"{path}/retry").json()["state"] == "running"
    wait_for(lambda: first.admin.get(path).json()["state"] == "failed", "the retry to fail", PATIENCE)
    time.sleep(1.5)  # a node tends its CAs each second
    assert [active_id(node) for node in fleet.nodes] == before

    assert post(first, f"ca/{good}/retire", 409)["code"] == "still_signing"
    post(first, f"ca/{good}/activate")
    wait_for(lambda: listed(first)[0]["nodes"][0]["state"] != "active", "the first node to report its way back")
    post(first, f"ca/{bad}/retire")
    wait_states(first, bad, "retired", "retired", "revoked", "retired")


def test_a_verifier_refuses_the_leaves_of_a_revoked_node(fleet, site, tmp_path):
    first, second, third = fleet.nodes
    (root_id,) = (root["id"] for root in listed(first) if root["state"] == "active")
    roots = trust(first, tmp_path, root_id)
    kept, lost = chain_from(first, site, roots), chain_from(third, site, roots)
    assert not objection(lost, first, roots)
    post(first, "nodes/node3/revoke")
    wait_states(first, root_id, "active", "active", "revoked")
    for node in (first, second):
        wait_for(lambda node=node: objection(lost, node, roots), f"the new CRL at {node.name}")
        assert "certificate revoked" in objection(chain_from(third, site, roots), node, roots)
        assert not objection(kept, node, roots)


def test_a_box_that_left_has_an_alarm_until_it_replaces_the_revoked_ca(fleet):
    (fleet.nodes[2].state / "mgmt/fleet.json").unlink()
    box = fleet.restart(fleet.nodes[2])
    admin = box.signed_in()
    wait_for(lambda: "ca_of_former_fleet" in admin.get("/alarms").text, "the alarm", PATIENCE)
    ca(box, "activate", id=generate(box))
    wait_for(lambda: "ca_of_former_fleet" not in admin.get("/alarms").raise_for_status().text, "it to clear", PATIENCE)
    box.stop()


def test_the_organisations_pki_replaces_a_root_whose_node_is_dead(fleet, site, tmp_path):
    first, second, _ = fleet.nodes
    second.stop()
    post(first, "nodes/node2/revoke")
    (orphan,) = (root for root in listed(first) if root["state"] == "active")
    assert "Roll over" in orphan["warnings"][0]
    wait_for(lambda: "Roll over" in first.admin.get("/alarms").text, "an alarm", PATIENCE)

    new = post(first, "ca/external", 201, organisation="Example")["id"]
    assert wait_states(first, new, "requested")["steps"] == ["answer", "retire"]
    assert post(first, f"ca/{new}/activate", 409, force=True)["code"] == "not_ready"
    corporate = Identity.root(tmp_path, "Corporate Root")
    issuing = corporate.intermediate("Corporate Issuing CA")
    csr = first.admin.get(f"/fleet/ca/{new}/requests/node1").content

    def answer(*flags):
        signer = ["-CA", issuing.cert_file, "-CAkey", issuing.key_file, "-days", "365"]
        run("openssl", "x509", "-req", *signer, *flags, "-out", tmp_path / "answer.pem", stdin=csr)
        return encoded((tmp_path / "answer.pem").read_bytes().replace(b"\n", b"\r\n"))

    issuers, good = [encoded(issuing.der), encoded(corporate.der)], answer("-copy_extensions", "copy")
    for files, code in [([good], "incomplete_chain"), (issuers, "key_mismatch"), (["?"], "unreadable")]:
        assert post(first, f"ca/{new}/answers", 422, files=files)["code"] == code
    post(first, f"ca/{new}/answers", files=[answer(), *issuers])
    wait_for(lambda: "is not a CA" in listed(first)[0]["nodes"][0]["detail"], "the signer's refusal")
    post(first, f"ca/{new}/answers", files=[good])
    wait_states(first, new, "staged")
    post(first, f"ca/{new}/activate")
    wait_states(first, new, "active")
    assert len(chain_from(first, site, corporate.cert_file)) == 4
    with pytest.raises(ssl.SSLCertVerificationError):
        chain_from(first, site, trust(first, tmp_path, orphan["id"]))
    wait_states(first, orphan["id"], "previous", "revoking", "revoked")
    post(first, f"ca/{orphan['id']}/retire")
    wait_for(lambda: "Roll over" not in first.admin.get("/alarms").text, "the alarm to clear")
