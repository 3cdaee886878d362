"""The configuration under test: every kind of output, with caps so small that files rotate and the spool evicts."""

from lab.rack import loop, mirror
from soak import origins
from soak.outputs import STREAM_PORT, VXLAN_PORT

WORKERS = 2


def rules(swinging):
    return [
        {"name": "bank", "action": "bypass", "names": [origins.BYPASSED]},
        {"name": "unshown", "action": "inspect", "names": [origins.UNSHOWN], "outputs": []},
        {"name": "swinging", "action": swinging, "names": [origins.SWINGING]},
        {"name": "blocked", "action": "block", "names": [origins.BLOCKED]},
        {"name": "strict", "action": "inspect", "names": [origins.REVOKED], "revocation": "strict"},
    ]


def configuration(engine, outputs):
    config = {
        "workers": WORKERS,
        "rules": rules("inspect"),
        "mirror": {"pcap": str(outputs.pcap), "file_mib": 4},
        "events": {"file": str(outputs.events), "file_mib": 1, "spool_mib": 16, "long_flow_seconds": 10},
        "outputs": [
            mirror(),
            {"name": "tunnel", "kind": "vxlan", "address": f"127.0.0.1:{VXLAN_PORT}"},
            {"name": "stream", "kind": "pcap_over_ip", "address": f"127.0.0.1:{STREAM_PORT}"},
        ],
        # The waits are long, so that a busy machine is no failure.
        "loops": [loop(heartbeat_millis=2000, hold_millis=20_000)],
        "trust": {"fetch_networks": ["127.0.0.0/8"], "fetch_seconds": 20},
        "timeouts": {"drain_seconds": 25},
        # Some clients refuse every CA.
        "ca": {"canary_least_failures": 1_000_000},
    }
    return config if engine == "socket" else config | {"bridge": {"adopt_seconds": 0}}
