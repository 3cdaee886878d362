"""Virtual servers and pools through the API, in front of real nginx backends."""

from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab.balancer import QUICK_CHECKS, Backend
from lab.client import Client, client_context
from lab.daemon import authority
from lab.drafting import start_afresh
from lab.process import free_port, wait_for
from lab.resources import ANY, audited, commit, ok, refusal, upload

PLUG_IN = 'ip link set lo up; ip link add eth1 up type veth peer name eth2; ip link set eth2 up; exec "$@"'
PASSPHRASE = "twelve characters or more"


class Site:
    """The virtual server `shop`, with the pool `web` of two backends."""

    def __init__(self, api, backends, root, identity):
        self.api, self.admin, self.backends, self._root = api, api.admin, backends, root
        self.addresses = [authority(backend.address) for backend in backends]
        self.listen = ("127.0.0.1", free_port())
        pem = identity.cert_file.read_text() + identity.key_file.read_text()
        self.server = {"listen": authority(self.listen), "pool": "web"}
        self.server["certificates"] = [{"certificate": upload(self.admin, pem, "key")}]
        health = {"kind": "http", "path": "/health", **QUICK_CHECKS}
        self.put("/pools/web", backends=[backend.entry() for backend in backends], health=health)
        self.put("/virtual-servers/shop", **self.server)
        commit(self.admin)

    def put(self, path, **table):
        return ok(self.admin.put(path, json=table, headers=ANY))

    def switch(self, index, state, role="operator"):
        return self.api.as_role(role).put(f"/pools/web/backends/{self.addresses[index]}/state", json={"state": state})

    def live(self, field):
        return [backend[field] for backend in ok(self.admin.get("/status/balancer"))["pools"][0]["backends"]]

    def connect(self):
        return Client(self.api.daemon, self.listen).handshake(context=client_context(self._root.cert_file))

    def visit(self):
        with self.connect() as client:
            return served_by(client)


def served_by(client):
    client.send(b"HEAD / HTTP/1.1\r\nHost: shop\r\n\r\n")
    return client.recv_until(b"\r\n\r\n").partition(b"X-Backend: ")[2].split()[0].decode()


def samples(api, name):
    families = text_string_to_metric_families(api.admin.get("/metrics").text)
    return [(it.labels, it.value) for family in families for it in family.samples if it.name == name]


@pytest.fixture
def site(shared_api, cleanup, tmp_path, root, identity):
    backends = [cleanup(Backend(tmp_path / name, name)) for name in ("one", "two")]
    return Site(start_afresh(shared_api), backends, root, identity)


def test_the_status_metrics_and_flow_log_follow_the_backends(site):
    site.backends[0].set_sick(True)
    wait_for(lambda: site.live("healthy") == [False, True], "the verdicts")
    assert "503" in site.live("detail")[0]
    assert [site.visit() for _ in range(3)] == ["two"] * 3
    wait_for(lambda: site.live("total") == [0, 3], "the totals")
    shop = ok(site.admin.get("/virtual-servers/shop"))
    assert (shop["state"], shop["in_force"]["state"]) == ("in_force", "degraded")

    labels = [{"pool": "web", "backend": address} for address in site.addresses]
    assert samples(site.api, "margay_backend_up") == list(zip(labels, [0, 1], strict=True))
    assert samples(site.api, "margay_backend_connections_total") == list(zip(labels, [0, 3], strict=True))
    assert samples(site.api, "margay_virtual_server_up") == [({"virtual_server": "shop", "kind": "tls"}, 1)]
    assert ok(site.admin.get("/status"))["kernel_tls"]["engine"] == "off"

    def logged(address):
        site.api.run_job("flows.ingest")
        return ok(site.admin.get("/flows", params={"filter": f'virtual_server:shop backend:"{address}"'}))["items"]

    wait_for(lambda: len(logged(site.addresses[1])) == 3, "the flows")
    assert logged(site.addresses[0]) == []
    flow = ok(site.admin.get(f"/flows/{logged(site.addresses[1])[0]['id']}"))
    assert (flow["ingress"], flow["virtual_server"], flow["backend"]) == ("balancer", "shop", site.addresses[1])
    ok(site.admin.patch("/config/draft", json={"policy": {"default": "block"}}, headers=ANY))
    assert ok(site.admin.post("/config/draft/replay"))["transitions"] == []


def test_a_drain_acts_at_once_keeps_connections_and_outlasts_an_older_draft(site):
    site.put("/pools/web/backends/127.0.0.1:9", state="disabled")
    with site.connect() as held:
        first = served_by(held)
        index = ["one", "two"].index(first)
        site.put(f"/pools/web/backends/{site.addresses[index]}", weight=5)
        done = ok(site.switch(index, "drain"))
        assert done["changed"] and site.live("weight") == [1, 1]
        assert first not in {site.visit() for _ in range(4)}
        assert served_by(held) == first
    assert ok(site.switch(index, "drain")) == {"changed": False, "revision": done["revision"], "warnings": []}
    revision = ok(site.admin.get(f"/config/revisions/{done['revision']}/diff"))
    expected = f'Changed pool "web": backends.{site.addresses[index]}.state is set to "drain"'
    assert [change["text"] for change in revision["changes"]] == [expected]

    assert ok(site.admin.get("/config/status"))["draft"]["conflicts"] == []
    commit(site.admin)
    assert (site.live("state")[index], site.live("weight")[index], len(site.live("state"))) == ("drain", 5, 3)
    assert "no active backend" in str(ok(site.switch(1 - index, "disabled"))["warnings"])
    ok(site.switch(index, "active"))
    assert site.visit() == first


def test_a_virtual_server_is_switched_at_once_unless_a_commit_is_pending(site):
    def switch(enabled):
        return site.admin.put("/virtual-servers/shop/state", json={"enabled": enabled})

    ok(switch(False))
    assert ok(site.admin.get("/status/balancer"))["virtual_servers"][0]["state"] == "off"
    assert samples(site.api, "margay_virtual_server_up") == []
    ok(switch(True))
    assert site.visit() in ("one", "two")
    commit(site.admin, {"node": "other"}, confirm_seconds=600)
    assert refusal(switch(False)) == refusal(site.switch(0, "drain")) == (409, "pending")


def test_edits_wait_in_the_draft_and_bad_ones_are_named(site):
    admin = site.admin
    site.put("/pools/spare", backends=[{"address": "[2001:DB8:0::1]:80"}])
    spare = site.put("/pools/spare/backends/[2001:db8::1]:80", weight=2)
    assert (spare["state"], spare["in_force"], len(spare["pool"]["backends"])) == ("added", None, 1)
    assert ok(admin.get("/pools/web"))["used_by"] == ["shop"]
    site.put("/outputs/ids", kind="vxlan", address="127.0.0.1:4789")
    assert site.put("/virtual-servers/shop", **site.server, outputs=["ids"])["state"] == "changed"
    assert refusal(site.api.as_role("operator").post("/config/commit", json={}, headers=ANY)) == (403, "sensitive")

    for method, path, body, status, words in [
        ("DELETE", "/pools/web", None, 409, "virtual servers: shop"),
        ("DELETE", "/outputs/ids", None, 409, "virtual servers: shop"),
        ("DELETE", "/pools/web/backends/127.0.0.1:1", None, 404, "no backend 127.0.0.1:1"),
        ("PUT", "/pools/spare/backends/[2001:db8::1]:80/state", {"state": "drain"}, 404, "in force"),
        ("PUT", "/pools/web/backends/web1", {}, 422, "an address and a port"),
        ("PUT", "/pools/web/backends/127.0.0.1:1", {"address": "127.0.0.1:2"}, 422, "differs"),
        ("PUT", "/pools/web/backends/127.0.0.1:1", {"wieght": 2}, 422, "wieght"),
        ("PUT", "/pools/web", {"backends": 7}, 422, "backends"),
        ("PUT", "/pools/web", {"name": "other"}, 422, "differs"),
        ("PUT", "/virtual-servers/shop", site.server | {"pool": "none"}, 422, "none"),
        ("PUT", "/virtual-servers/shop", site.server | {"tarpit": True}, 422, "dsr"),
    ]:
        response = admin.request(method, path, json=body, headers=ANY)
        assert response.status_code == status and words in response.json()["detail"], (path, response.text)

    ok(admin.delete("/virtual-servers/shop", headers=ANY))
    ok(admin.delete("/pools/web", headers=ANY))
    assert [(it["name"], it["state"]) for it in ok(admin.get("/pools"))["items"]] == [
        ("spare", "added"),
        ("web", "removed"),
    ]
    assert site.visit() in ("one", "two")
    assert {"pool.put", "backend.put", "virtual_server.remove"} <= set(audited(admin))


def test_direct_servers_share_a_port_that_has_no_other_role_and_a_restore_maps_it(start_api):
    api = start_api({"mirror": {"pcap": None}}, prefix=["unshare", "--net", "sh", "-ec", PLUG_IN, "sh"])
    admin = api.admin

    def put(name, listen, port):
        server = {"kind": "dsr", "listen": listen, "port": port, "pool": "web", "sources": ["192.0.2.2"]}
        return admin.put(f"/virtual-servers/{name}", json=server, headers=ANY)

    ok(admin.put("/pools/web", json={"backends": [{"address": "192.0.2.11:80"}]}, headers=ANY))
    assert refusal(put("http", "192.0.2.1:80", "eth9")) == (409, "port_conflict")
    ok(put("http", "192.0.2.1:80", "eth1"))
    ok(put("https", "192.0.2.1:443", "eth1"))
    assert refusal(admin.put("/wiring/eth1", json={"role": "mirror"}, headers=ANY)) == (409, "port_conflict")
    assert refusal(admin.delete("/wiring/eth1", headers=ANY)) == (409, "in_use")
    commit(admin)
    port = ok(admin.get("/wiring"))["items"][0]
    assert (port["in_force"]["role"], port["in_force"]["name"], port["interface"]["role"]) == (
        "balancer",
        "http",
        "balancer",
    )

    name = ok(admin.post("/backups", json={"passphrase": PASSPHRASE}))["name"]
    ok(admin.post(f"/backups/{name}/restore", json={"passphrase": PASSPHRASE, "port_map": {"eth1": "eth2"}}))
    assert [server["port"] for server in ok(admin.get("/config"))["document"]["virtual_servers"]] == ["eth2", "eth2"]


def test_a_restore_leaves_out_what_needs_files_of_the_old_box(start_api, root):
    def server(name, pool):
        leaf = root.leaf()
        files = [{"certificate": str(leaf.cert_file), "key": str(leaf.key_file)}]
        return {"name": name, "listen": f"127.0.0.1:{free_port()}", "pool": pool, "certificates": files}

    pools = [{"name": "plain"}, {"name": "sealed", "tls": True, "tls_ca": str(root.intermediate().cert_file)}]
    config = {"mirror": {"pcap": None}}
    old = start_api(config | {"pools": pools, "virtual_servers": [server("a", "plain"), server("b", "sealed")]}).admin
    saved = ok(old.get(f"/backups/{ok(old.post('/backups', json={'passphrase': PASSPHRASE}))['name']}")).content
    new = start_api(config).admin
    result = ok(new.post("/backups/restore", content=saved, headers={"X-Margay-Passphrase": quote(PASSPHRASE)}))
    assert result["in_draft"] and "the virtual server a needs" in str(result["warnings"])
    assert "the pool sealed needs" in str(result["warnings"])
    drafted = ok(new.get("/config/draft"))["document"]
    assert (drafted.get("virtual_servers"), drafted["pools"]) == (None, [{"name": "plain"}])
