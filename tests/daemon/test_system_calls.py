"""Under load, a worker waits in its poll call and nowhere else."""

import contextlib
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.client import connect_tls, refused
from lab.network import IPV4
from lab.origin import server_context
from lab.pair import in_background
from lab.process import Background
from lab.roles import proc_status

POLLS = {"epoll_wait", "epoll_pwait", "epoll_pwait2"}
# These wait unless their descriptor is non-blocking.
TRANSFERS = {"read", "readv", "recvfrom", "recvmsg", "write", "writev", "sendto", "sendmsg", "accept4", "connect"}
TRANSFERS.add("splice")
NEVER_WAIT = {
    *("socket", "bind", "getsockname", "getpeername", "getsockopt", "setsockopt", "shutdown", "close"),
    *("epoll_ctl", "fcntl", "ioctl", "fstat"),
    *("brk", "mmap", "munmap", "mremap", "mprotect", "madvise"),
    *("clock_gettime", "gettimeofday", "time", "getpid", "getrandom", "getrusage"),
}
CALL = re.compile(r"^(\w+)\((.*)\) += (-?\d+)", re.M)


def test_a_worker_waits_only_in_its_poll_call(start_box, root, tmp_path):
    box = start_box({"workers": 1, "proxy": {"listen": ["127.0.0.1:3128"]}})
    (worker,) = box.daemon.pids("worker")
    non_blocking = non_blocking_descriptors(worker)
    trace = tmp_path / "trace"
    with Background(["strace", "-qq", "-xx", "-o", trace, "-p", worker], tmp_path / "strace.log") as strace:
        strace.wait_until(lambda: trace.exists() and trace.stat().st_size, "strace to attach")
        with box.network.inside("box"):
            flows = apply_load(box, root)
        box.daemon.wait_events(flows)
    assert proc_status(worker)["Threads"] == "1"
    non_blocking_now = non_blocking_descriptors(worker)

    text = trace.read_text()
    # The C library ends a one-time initialisation with a wake, which never waits.
    made = Counter(re.findall(r"^(?!futex\(\w+, FUTEX_WAKE)(\w+)\(", text, re.M))
    assert set(made) - POLLS - TRANSFERS - NEVER_WAIT == set()
    assert made["accept4"] >= flows
    assert made["connect"] >= flows
    assert set(made) & POLLS
    assert list(calls_that_could_wait(text, non_blocking, non_blocking_now)) == []


def test_the_check_notices_a_call_that_could_wait():
    trace = """read(3, "", 1) = 0
accept4(3, NULL, NULL, SOCK_CLOEXEC) = 4
write(4, ""..., 1) = 1
close(3) = 0
socket(AF_INET, SOCK_STREAM, 0) = 3
connect(3, {}, 16) = 0
setsockopt(3, SOL_SOCKET, SO_LINGER, {l_onoff=1, l_linger=5}, 8) = 0
"""
    found = calls_that_could_wait(trace, {3}, set())
    assert [call.partition("(")[0] for call in found] == ["write", "connect", "setsockopt"]


def apply_load(box, root):
    """New names through DNS and the signer, both versions, bulk, a refusal, and a reload. Returns how many flows."""
    names = [f"host{number}.test" for number in range(24)]
    box.dns.records = dict.fromkeys(names, [IPV4.origin])
    origins = [box.origin(context=server_context(root.leaf(name))) for name in names]

    def fetch(name, origin, version):
        client = connect_tls(box.daemon, (name, origin.port), name, version=version)
        sending = in_background(client.send, bytes(500_000))
        client.recv_exactly(500_000)
        sending.result()
        client.finish()

    with ThreadPoolExecutor(8) as pool:
        fetches = pool.map(fetch, names, origins, ["1.2", "1.3"] * 12)
        box.daemon.control("reload")
        box.daemon.flows()
        list(fetches)
    refused(box.daemon, box.origin(context=server_context(root.leaf(self_signed=True))))
    return len(names) + 1


def non_blocking_descriptors(pid):
    found = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if int(re.search(r"flags:\s*(\d+)", info.read_text())[1], 8) & os.O_NONBLOCK:
                found.add(int(info.name))
    return found


def calls_that_could_wait(trace, non_blocking, non_blocking_at_end):
    """Follows each descriptor from its making to its closing. One that another role sent is judged at the end."""
    for call in CALL.finditer(trace):
        name, arguments, result = call[1], call[2], int(call[3])
        first = arguments.partition(",")[0]
        if name in TRANSFERS and int(first) not in non_blocking or re.search(r"l_onoff=1, l_linger=[1-9]", arguments):
            yield call[0]
        if name in ("socket", "accept4") and result >= 0 and "SOCK_NONBLOCK" in arguments:
            non_blocking.add(result)
        elif sent := re.search(r"SCM_RIGHTS, cmsg_data=\[(.*?)]", arguments):
            non_blocking |= set(map(int, sent[1].split(","))) & non_blocking_at_end
        elif name in ("ioctl", "fcntl") and re.search(r"FIONBIO, \[1]|F_SETFL.*O_NONBLOCK", arguments):
            non_blocking.add(int(first))
        elif name == "close" or name in ("ioctl", "fcntl") and re.search(r"FIONBIO|F_SETFL", arguments):
            non_blocking.discard(int(first))
