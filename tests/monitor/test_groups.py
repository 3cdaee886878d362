"""Which outputs a flow goes to: by its rule, and within a group by its addresses."""

from lab.client import connect_tls, round_trip
from lab.daemon import NAME
from lab.frames import SYN
from lab.origin import server_context
from lab.process import wait_for
from lab.rack import mirror
from lab.vxlan import Collector

# One of two members gets none of these once in eight million runs.
FLOWS = 24


def outputs_of(client):
    return sorted(output["name"] for output in client.event().get("margay.mirror.outputs", []))


def talk(rack, origin):
    client = rack.client(origin.address).handshake()
    assert client.echoes()
    client.finish()
    return client


def test_each_flow_goes_whole_to_one_member_and_to_every_other_output(start_daemon, tls_origin, cleanup):
    collectors = {name: cleanup(Collector()) for name in ("a", "b", "all")}
    outputs = [each.output(name, group=None if name == "all" else "ids") for name, each in collectors.items()]
    daemon, origin = start_daemon({"outputs": outputs}), tls_origin()
    clients = [round_trip(daemon, origin) for _ in range(FLOWS)]
    chosen = {client.port: outputs_of(client) for client in clients}
    assert {tuple(names) for names in chosen.values()} == {("a", "all", "pcap"), ("all", "b", "pcap")}
    for name, collector in collectors.items():
        ports = {port for port, names in chosen.items() if name in names}
        wait_for(lambda: collector.sent_by(origin.port) == b"ping" * len(ports), name)  # noqa: B023
        frames = collector.frames
        assert {frame.source_port for frame in frames if frame.flags == SYN} >= ports
        assert {frame.source_port for frame in frames if frame.payload == b"ping"} == ports | {origin.port}


def test_a_rule_names_outputs_groups_or_none(start_daemon, tls_origin, cleanup, root):
    collectors = {name: cleanup(Collector()) for name in ("a", "b", "alone")}
    outputs = [each.output(name, group=None if name == "alone" else "ids") for name, each in collectors.items()]
    choices = {"none.test": [], "member.test": ["b", "pcap"], "group.test": ["ids"], "alone.test": ["alone"]}
    rules = [
        {"name": name, "action": "inspect", "names": [name], "outputs": chosen} for name, chosen in choices.items()
    ]
    daemon = start_daemon({"outputs": outputs, "rules": rules})
    origin = tls_origin(identity=root.leaf(NAME, *choices))
    used = {}
    for name in choices:
        client = connect_tls(daemon, origin, name)
        assert client.echoes(name.encode())
        client.finish()
        used[name] = outputs_of(client)
    assert used["group.test"] in (["a"], ["b"])
    assert [used[name] for name in ("none.test", "member.test", "alone.test")] == [[], ["b", "pcap"], ["alone"]]
    for output, collector in collectors.items():
        expected = b"".join(name.encode() for name in choices if output in used[name])
        wait_for(lambda: collector.sent_by(origin.port) == expected, output)  # noqa: B023


def test_a_member_that_is_down_gives_up_its_new_flows_and_takes_them_again(open_rack, identity):
    rack = open_rack()
    sensor = rack.sensor("mon1")
    rack.start({"mirror": {"pcap": None}, "outputs": [mirror(f"mon{n}", f"ids{n}", group="ids") for n in range(2)]})
    origin = rack.origin(context=server_context(identity))
    rack.set_link("mon0", False)
    rack.wait_state("ids0", "down")
    for client in [talk(rack, origin) for _ in range(FLOWS)]:
        assert outputs_of(client) == ["ids1"] and client.event()["margay.mirror.lost_bytes"] == 0
        assert sensor.payload(source_port=client.port) == b"ping"

    rack.set_link("mon0", True)
    rack.wait_state("ids0", "up")
    clients = [talk(rack, origin) for _ in range(FLOWS)]
    assert {name for client in clients for name in outputs_of(client)} == {"ids0", "ids1"}
