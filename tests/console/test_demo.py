"""The second half of `make demo`."""

import re
import signal
import ssl
import sys
from pathlib import Path

import httpx
import pytest

from lab.console import DIST
from lab.daemon import MARGAYD
from lab.process import REPOSITORY, Background, wait_for
from lab.stack import START_DEADLINE

OUTCOMES = {
    ("inspect", "completed"),
    ("bypass", "completed"),
    ("pass", "completed"),
    ("block", "policy_blocked"),
}
REASONS = {"certificate_expired", "certificate_self_signed", "certificate_unknown_issuer", "client_rejected_ca"}


def test_the_demo_has_varied_traffic_and_leaves_nothing_behind(tmp_path, cleanup):
    command = [sys.executable, "-m", "demo", "--margayd", MARGAYD, "--webui", DIST]
    env = {"PYTHONPATH": f"{REPOSITORY}/tests:{REPOSITORY}/src/mgmt-api", "TMPDIR": str(tmp_path)}
    demo = cleanup(Background(command, tmp_path / "demo.log", env))
    wait_for(lambda: demo.process.poll() is not None or "Ctrl-C" in demo.output(), "the demo", START_DEADLINE)
    assert demo.process.poll() is None, demo.output()
    printed = dict(re.findall(r"^(\w+): +(.+)$", demo.output(), re.MULTILINE))
    state = Path(printed["State"])
    tls = ssl.create_default_context(cafile=state / "mgmt/web/cert.pem")
    api = cleanup(httpx.Client(base_url=f"{printed['Console']}/api/v1", verify=tls, trust_env=False, timeout=60))
    api.post("/session", json={"name": printed["User"], "password": printed["Password"]}).raise_for_status()

    def is_varied():
        flows = api.get("/flows", params={"limit": 200}).raise_for_status().json()["items"]
        outcomes = {(flow["action"], flow["reason"]) for flow in flows}
        return outcomes >= OUTCOMES and {reason for _, reason in outcomes} >= REASONS

    def suggested():
        return {item["kind"] for item in api.get("/suggestions").json()["items"]}

    wait_for(is_varied, "every kind of flow")
    wait_for(lambda: suggested() >= {"pinning", "ca_missing"}, "both suggestions")

    demo.process.send_signal(signal.SIGINT)
    assert demo.process.wait() == 0 and "Traceback" not in demo.output(), demo.output()
    assert not state.parent.exists()
    with pytest.raises(httpx.TransportError):
        api.get("/health")
