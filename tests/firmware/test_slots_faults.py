"""strace kills the program, or fails its writes, at each step in turn. The box must then boot a whole release."""

import itertools
import re
import signal

import pytest

from lab.slots import DEBIAN, FREEBSD, MIB, Signer, SlotBox, firmware

A1, B2, A3 = ("a", "1.0.0"), ("b", "2.0.0"), ("a", "3.0.0")
# Each change of a disk is one of these, or comes just before one.
CHANGES = ["pwrite64", "write", "fsync"]


@pytest.fixture(scope="module", params=[DEBIAN, FREEBSD])
def upgraded(request, tmp_path_factory):
    """Runs 2.0.0 from slot b, and has 1.0.0 to lose in slot a."""
    box = SlotBox(tmp_path_factory.mktemp("box"), request.param, Signer(tmp_path_factory.mktemp("keys")))
    return box.flash().upgrade("2.0.0")


@pytest.fixture
def box(upgraded, tmp_path):
    return upgraded.copy(tmp_path / "box")


def strace(box, *options):
    return ["strace", "-o", box.root / "trace", *options]


def cuts(start, *words, stdin=b"", fault="signal=KILL", calls=CHANGES):
    """A copy of the box for each call that the command makes, with the fault at that call."""
    for call in calls:
        for number in itertools.count(1):
            box = start.copy(start.root.with_name("cut"))
            under = strace(box, "-e", call, "-e", f"inject={call}:{fault}:when={number}")
            done = firmware(*box.flags, *words, stdin=stdin, under=under)
            if done.returncode == 0:
                break
            assert done.returncode == (-signal.SIGKILL if fault == "signal=KILL" else 1), done.stderr
            print(f"cut at {call} number {number}")
            yield box


def test_an_install_cut_anywhere(box):
    bundle, seen = box.bundle("3.0.0"), set()
    for cut in cuts(box, "install", "-", stdin=bundle):
        idle, running = cut.states()
        seen.add(idle)
        assert running == ("confirmed", "2.0.0")
        assert cut.boot() == (A3 if idle[0] == "armed" else B2)
        if idle[0] == "previous":
            cut.do("rollback")
            assert cut.boot() == A1
        elif idle[0] == "empty":
            assert cut.do("status")["fallback"] is None
            assert cut.refuses("rollback")["code"] == "no_previous"
            cut.do("install", "-", stdin=bundle)
            assert cut.boot(settle=False) == A3
    assert seen == {("previous", "1.0.0"), ("empty", None), ("armed", "3.0.0")}


def test_an_install_over_an_armed_slot_cut_anywhere(box):
    box.install("2.5.0")
    booted = set()
    for cut in cuts(box, "install", "-", stdin=box.bundle("3.0.0"), calls=["fsync"]):
        booted.add(cut.boot())
        assert cut.boot() == B2
    assert booted == {("a", "2.5.0"), B2, A3}


@pytest.mark.parametrize("slot", ["a", "b"])
def test_a_confirmation_cut_anywhere(box, slot, tmp_path):
    if slot == "b":
        box.upgrade("3.0.0")
    new = Signer(tmp_path / "new")
    box.install("4.0.0", next_trust=new.trust)
    box.boot()
    outcomes = set()
    for cut in cuts(box, "confirm"):
        running, _ = cut.boot()
        outcomes.add(running)
        cut.do("confirm")
        status = cut.do("status")
        assert status["trusted_keys"] == [(new if running == slot else box.signer).fingerprint]
        assert (status["fallback"] is None) == (running == slot)
        assert {each["state"] for each in status["slots"]} == {"confirmed", "previous" if running == slot else "failed"}
        assert cut.boot(settle=False)[0] == running
    assert outcomes == {"a", "b"}


def test_a_rollback_cut_anywhere(box):
    booted = set()
    for cut in cuts(box, "rollback"):
        booted.add(first := cut.boot())
        if first == B2:
            cut.do("rollback")
            assert cut.boot() == A1
        cut.do("confirm")
        assert cut.boot() == A1
    assert booted == {A1, B2}


def test_a_fallback_is_reported_though_settling_is_cut(box):
    box.install("3.0.0")
    assert [box.boot(), box.boot(settle=False)] == [A3, B2]
    reported = {(cut.boot(), cut.do("status")["fallback"]["version"]) for cut in cuts(box, "settle")}
    assert reported == {(B2, "3.0.0")}


def test_an_install_whose_flush_fails_arms_nothing(box):
    failures = cuts(box, "install", "-", stdin=box.bundle("3.0.0"), fault="error=EIO", calls=["fsync"])
    assert {cut.boot() for cut in failures} == {B2}


def test_a_disk_that_drops_a_write_is_blamed(box):
    """strace skips the write of the image's second chunk, and reports success."""
    bundle = box.bundle("3.0.0")
    under = strace(box, "-e", f"inject=pwrite64:retval={MIB}:when=2")
    error = box.refuses("install", "-", stdin=bundle, under=under)
    assert (error["code"], "disk may be failing" in error["detail"]) == ("io", True)
    assert box.boot() == B2


def test_the_slot_is_flushed_and_read_from_the_disk_before_it_is_armed(box):
    """A kill leaves the page cache and a power cut does not, so this looks at the order of the calls."""
    box.do("install", "-", stdin=box.bundle("3.0.0"), under=strace(box, "-y", "-s0"))
    trace = (box.root / "trace").read_text()
    [(descriptor, trace)] = re.findall(r"O_DIRECT[|A-Z_]*\) = (\d+)<[^>]*ada0>(.*)", trace, re.DOTALL)
    letters = {"pwrite64": "w", "write": "w", "fsync": "s", "fadvise64": "d", "pread64": "r"}
    steps = ""
    for call, number, path in re.findall(r"^(\w+)\((\d+)<([^>]*)>", trace, re.MULTILINE):
        if number == descriptor:
            steps += letters.get(call, "")
        elif letters.get(call) in ("w", "s") and re.search(r"ada0$|\.conf$|records|linux$|initrd$", path):
            steps += letters[call].upper()
    # Records; blank the head; write; check; the head; records, kernel and mark. Every write has its flush.
    assert re.fullmatch(r"(W+S)+ wsd w+sd r+ wsd r+ (r|(Wr?)+S)+".replace(" ", ""), steps), steps
    assert "rename" not in trace
