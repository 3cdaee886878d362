"""The roles of ports, outputs, loops and on-demand captures, on a box with spare ports."""

import pytest

from lab.api import Api
from lab.client import Client
from lab.process import wait_for
from lab.rack import Rack
from lab.resources import ANY, audited, commit, ok, refusal

ELSEWHERE = {"kind": "vxlan", "address": "192.0.2.7:4789"}


@pytest.fixture(scope="module")
def rack(tmp_path_factory, root):
    with Rack(tmp_path_factory.mktemp("rack"), root.cert_file, "af_packet") as rack:
        rack.add_ports("mgmt0", "office0")
        rack.network.ip("box", "address add 198.51.100.9/24 dev office0")
        rack.start({"management": {"ports": ["mgmt0"]}})
        yield rack


@pytest.fixture(scope="module")
def box(rack, postgres):
    with postgres.database() as engine:
        yield Api(rack.daemon, engine)


@pytest.fixture
def admin(box):
    """Each test starts from the same configuration."""
    before = ok(box.admin.get("/config"))["document"]
    yield box.admin
    ok(box.admin.put("/config/draft", json=before, headers=ANY))
    if ok(box.admin.get("/config/status"))["draft"]["changes"]:
        commit(box.admin)


def put(client, path, **body):
    return client.put(path, json=body, headers=ANY)


def wiring(client):
    return {port["name"]: port for port in ok(client.get("/wiring"))["items"]}


def wait_state(client, path, state):
    wait_for(lambda: ok(client.get(path))["in_force"]["state"] == state, f"{path} to be {state}")


@pytest.mark.parametrize(
    ("port", "reason"),
    [
        ("mgmt0", "mgmt0 is a management port. Plaintext must not leave by it."),
        ("wan0", "wan0 is a traffic port of the bridge. Plaintext must not leave by it."),
        ("office0", "office0 has the address 198.51.100.9"),
        ("absent0", "This box has no port absent0."),
    ],
)
def test_no_route_puts_plaintext_on_a_port_that_is_for_something_else(admin, port, reason):
    for answer in (
        put(admin, f"/wiring/{port}", role="mirror"),
        put(admin, "/wiring/in0", role="loop", partner=port),
        put(admin, "/outputs/ids", port=port),
        put(admin, "/loops/ips", inside=port, outside="out0"),
    ):
        assert refusal(answer) == (409, "port_conflict") and reason in answer.json()["detail"]
    assert ok(admin.get("/config/status"))["draft"]["changes"] == 0


def test_a_freed_traffic_port_gets_no_plaintext_before_that_is_committed(admin):
    ok(admin.delete("/wiring/lan0", headers=ANY))
    outside = wiring(admin)["wan0"]
    assert (outside["drafted"], outside["in_force"]["role"]) == (None, "bridge")
    assert set(outside["refusals"]) == {"mirror", "loop"}
    assert "still a traffic port" in put(admin, "/wiring/wan0", role="mirror").json()["detail"]
    ok(put(admin, "/wiring/lan0", role="bridge", partner="wan0"))
    assert ok(admin.get("/config/status"))["draft"]["changes"] == 0


def test_a_bad_assignment_names_its_field(admin):
    ok(put(admin, "/wiring/mon0", role="mirror"))
    for port, body, field in (
        ("in0", {"role": "loop"}, "partner"),
        ("in0", {"role": "loop", "partner": "in0"}, "partner"),
        ("in0", {"role": "mirror", "partner": "out0"}, "partner"),
        ("mon1", {"role": "mirror"}, "name"),
        ("mon1", {"role": "mirror", "name": "Not a name"}, "outputs.1.name"),
        ("mon0", {"role": "management"}, "port"),
    ):
        assert [error["field"] for error in put(admin, f"/wiring/{port}", **body).json()["errors"]] == [field]


def test_a_mirror_is_drafted_by_an_operator_committed_by_an_administrator_and_tested(box, admin, rack):
    operator, sensor = box.as_role("operator"), rack.sensor("mon0")
    ok(put(operator, "/wiring/mon0", role="mirror", name="ids"))
    [drafted] = ok(operator.get("/outputs"))["items"]
    assert (drafted["state"], drafted["in_force"]) == ("added", None)
    assert refusal(operator.post("/outputs/ids/test")) == (404, "not_found")
    assert refusal(operator.post("/config/commit", json={}, headers=ANY)) == (403, "sensitive")
    commit(admin)
    wait_state(admin, "/outputs/ids", "up")
    sensor.wait_bytes(f"GET /{ok(operator.post('/outputs/ids/test'))['marker']} ".encode())
    assert {"port.assign", "output.test"} <= set(audited(admin))
    assert wiring(admin)["mon0"]["interface"]["used_by"] == "ids"
    assert len(ok(admin.get("/bridge"))["pairs"]) == 1
    assert 'margay_output_up{kind="port",output="ids"} 1' in admin.get("/metrics").text

    rack.set_link("mon0", up=False)
    wait_state(admin, "/outputs/ids", "down")
    assert not operator.post("/outputs/ids/test").is_success
    assert "output.test_failed" in audited(admin)
    assert 'margay_output_up{kind="port",output="ids"} 0' in admin.get("/metrics").text
    rack.set_link("mon0", up=True)


def test_loops_are_ordered_and_a_test_flow_must_come_back(admin, rack):
    rack.plain_wire(0)
    ok(put(admin, "/loops/wired", inside="in0", outside="out0"))
    ok(put(admin, "/loops/cut?position=1", inside="in1", outside="out1"))
    ok(put(admin, "/loops/cut", inside="in1", outside="out1", on_failure="open"))
    assert [loop["name"] for loop in ok(admin.get("/loops"))["items"]] == ["cut", "wired"]
    commit(admin)
    wait_state(admin, "/loops/wired", "up")
    wait_state(admin, "/loops/cut", "down")
    assert ok(admin.post("/loops/wired/test"))["marker"].startswith("margay-test-")
    assert refusal(admin.post("/loops/cut/test"))[0] == 422
    assert refusal(admin.post("/outputs/wired/test")) == (404, "not_found")


def test_another_host_needs_the_waiver_and_what_a_rule_names_stays(admin):
    assert "allow_plaintext" in put(admin, "/outputs/a", **ELSEWHERE).json()["detail"]
    for name in ("a", "b"):
        ok(put(admin, f"/outputs/{name}", **ELSEWHERE, allow_plaintext=True, group="farm", vni=ord(name)))
    assert ok(admin.get("/config/draft/diff"))["changes"][0]["text"].startswith('Added output "a"')
    ok(admin.post("/rules", json={"name": "web", "action": "inspect", "outputs": ["farm"]}, headers=ANY))
    assert ok(admin.get("/outputs/a"))["used_by"] == ["web"]
    ok(admin.delete("/outputs/a", headers=ANY))
    assert refusal(admin.delete("/outputs/b", headers=ANY)) == (409, "in_use")
    assert refusal(admin.delete("/outputs/a", headers=ANY)) == (404, "not_found")


def test_a_capture_holds_only_what_its_filter_asks_for_and_is_audited(shared_api, tls_origin):
    admin, wanted, other = shared_api.admin, tls_origin(), tls_origin()
    assert ok(admin.get("/capture")) == {"capture": None}
    assert refusal(admin.post("/capture/stop")) == (409, "not_running")
    bad = admin.post("/capture", json={"filter": {"clients": ["10.0.0.256"]}})
    assert bad.json()["errors"][0]["field"] == "filter.clients.0"

    file = ok(admin.post("/capture", json={"filter": {"ports": [wanted.address[1]]}}), 201)["capture"]["file"]
    assert refusal(admin.post("/capture", json={})) == (409, "busy")
    assert [(one["name"], one["growing"]) for one in ok(admin.get("/captures"))["items"]] == [(file, True)]
    for origin, words in ((other, b"not asked for"), (wanted, b"words in the clear")):
        with Client(shared_api.daemon).connect(origin) as client:
            client.handshake().send(words)
            client.recv_until(words)
    assert ok(admin.post("/capture/stop"))["capture"]["stopped_by"] == "request"
    content = admin.get(f"/captures/{file}").content
    assert b"words in the clear" in content and b"not asked for" not in content
    assert not ok(admin.get("/captures"))["items"][0]["growing"]
    assert {"capture.start", "capture.start_failed", "capture.stop", "capture.download"} <= set(audited(admin))
