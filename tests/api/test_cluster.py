"""/cluster and its settings, with the real agents. tests/cluster has the routers and the traffic."""

import json
import sys

from lab.api import Api
from lab.process import REPOSITORY, Background, wait_for
from lab.resources import ok, refusal
from lab.scale_out import BGP
from lab.scratch_box import ScratchBox

SECRET = "between the routers"


def alarms(api):
    api.run_job("cluster")
    return {alarm["kind"]: alarm["detail"] for alarm in ok(api.admin.get("/alarms"))["items"]}


def test_a_lone_box_is_off(api):
    for reply in (api.admin.get("/cluster"), api.admin.post("/cluster/drain"), api.admin.post("/cluster/rejoin")):
        assert ok(reply)["state"] == "off"
    assert "cluster_fault" not in alarms(api)


def test_a_server_drains_and_rejoins(cleanup, postgres, start_daemon, tmp_path):
    api = Api(start_daemon(), cleanup(postgres.database()), cluster_socket=tmp_path / "cluster.sock")
    assert ok(api.admin.get("/cluster"))["state"] == "off"
    # As an editor on Windows saves it.
    text = json.dumps(BGP | {"format": 1, "watch_ports": []}, indent=2)
    (tmp_path / "cluster.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    flags = ["--config", tmp_path / "cluster.json", "--state", api.daemon.state, "--socket", tmp_path / "cluster.sock"]
    command = ["unshare", "--net", sys.executable, "-m", "margay_system", "cluster", *flags]
    with Background(command, tmp_path / "agent.log", {"PYTHONPATH": str(REPOSITORY / "src/system")}) as agent:
        agent.wait_output("this node is serving")
        assert "no session for 10.78.2.1" in alarms(api)["cluster_fault"]
        operator = api.as_role("operator")
        assert ok(operator.post("/cluster/drain"))["state"] == "draining"
        agent.wait_output("this node is draining")
        assert ok(operator.post("/cluster/rejoin"))["state"] == "serving"
        api.daemon.stop()
        wait_for(lambda: "margayd does not answer" in ok(operator.get("/cluster"))["detail"], "the fault")
    actions = [entry["action"] for entry in ok(api.admin.get("/audit"))["items"]]
    assert [action for action in actions if action.startswith("cluster")] == ["cluster.rejoin", "cluster.drain"]


def test_an_appliance_keeps_a_password_and_never_shows_it(cleanup, postgres, start_daemon, tmp_path_factory):
    box = ScratchBox(tmp_path_factory.mktemp("box"))
    cleanup(box.serve())
    api = Api(start_daemon(), cleanup(postgres.database()), box.paths.socket)
    neighbor = {"address": "10.78.2.1", "as": 65000, "password": SECRET}
    settings = {
        "traffic": {"ports": [{"name": "eth1", "addresses": ["10.78.2.11/24"]}]},
        "cluster": BGP | {"bgp": BGP["bgp"] | {"neighbors": [neighbor]}},
    }
    state = ok(api.admin.put("/system/settings", json={"settings": settings, "base_serial": 0}))
    assert state["settings"]["cluster"]["bgp"]["neighbors"] == [neighbor | {"password": "********"}]
    state = ok(api.admin.put("/system/settings", json={"settings": state["settings"], "base_serial": state["serial"]}))

    assert SECRET in box.paths.cluster_settings.read_text()
    assert box.paths.cluster_settings.stat().st_mode & 0o077 == 0
    # An earlier release refuses a file with a setting that it does not know.
    assert "cluster" not in json.loads(box.paths.settings.read_text())
    assert SECRET not in api.admin.get("/audit").text + api.admin.get("/system/settings").text

    assert ok(api.admin.post("/cluster/drain"))["state"] == "draining"
    assert box.paths.drain_order.exists()
    state["settings"]["cluster"]["bgp"]["neighbors"][0]["address"] = "10.78.2.2"
    reply = api.admin.put("/system/settings", json={"settings": state["settings"], "base_serial": state["serial"]})
    assert refusal(reply) == (422, "invalid") and "none is stored for 10.78.2.2" in reply.text
