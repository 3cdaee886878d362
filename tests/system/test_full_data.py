"""The real margayd on a data partition without a free block."""

import os
import signal

import pytest

from lab.client import round_trip
from lab.daemon import MARGAYD
from lab.managed import apply, edited
from lab.process import run, wait_for
from lab.roles import is_running, roles
from margay_system.paths import MANAGEMENT_ID


@pytest.fixture
def small_data(box):
    run("mount", "-t", "tmpfs", "-o", "size=2m,mode=0755", "tmpfs", box.paths.data)
    yield
    run("umount", "--lazy", box.paths.data)


def fill(folder):
    with pytest.raises(OSError, match="No space"), (folder / "filler").open("ab", buffering=0) as filler:
        for _ in range(1024):
            filler.write(os.urandom(4096))


def test_it_stops_neither_traffic_nor_a_boot_into_it(box, small_data, cleanup, start_daemon, tls_origin):
    box.boot()
    flags, origin = ["--control-group", str(MANAGEMENT_ID)], tls_origin()
    outputs = {"mirror": {"pcap": "output:mirror"}, "events": {"file": "output:events"}}
    daemon = start_daemon(outputs, flags, state=box.paths.state)
    document = edited(daemon)
    apply(daemon, document)
    # The restart has to undo this one, and cannot store that it did.
    apply(daemon, document | {"rules": [{"action": "block", "names": ["other.test"]}]}, confirm_seconds=600)
    fill(box.paths.data)
    round_trip(daemon, origin)

    for end in (signal.SIGKILL, signal.SIGTERM):
        pids = [role["pid"] for role in roles(daemon).values()]
        os.kill(daemon.pid, end)
        wait_for(lambda: not any(map(is_running, pids)), "the roles to end")  # noqa: B023
        daemon.stop()
        fill(box.paths.data)
        assert "cannot make" not in box.boot()
        daemon = start_daemon(None, flags, state=box.paths.state)
        round_trip(daemon, origin)
        run(MARGAYD, "self-test", "--live", "--state", box.paths.state)
        assert daemon.control("config")["document"] == document

    agent = cleanup(box.serve())
    agent.wait_until(lambda: "disk_full" in box.notices(), "the notice")
    (box.paths.data / "filler").unlink()
    agent.wait_until(lambda: not box.notices(), "the notice to go")


def test_the_oldest_mirror_files_give_way_and_nothing_else_does(box, small_data, cleanup):
    outputs = box.paths.state / "outputs"
    outputs.mkdir(parents=True)
    packets, events = b"\n\r\r\n".ljust(300 << 10), b"{}".ljust(100 << 10)
    oldest_first = {"events.000001": events, "capture-7.pcapng": packets, "mirror.000001": packets}
    oldest_first |= {"mirror.000002": packets, "mirror.000003": packets, "mirror": packets}
    for age, (name, content) in enumerate(oldest_first.items()):
        (outputs / name).write_bytes(content)
        os.utime(outputs / name, (age, age))
    fill(box.paths.data)

    agent = cleanup(box.serve())
    agent.wait_until(lambda: not (outputs / "mirror.000002").exists(), "the eviction")
    assert sorted(os.listdir(outputs)) == ["capture-7.pcapng", "events.000001", "mirror", "mirror.000003"]
    assert not box.notices()
