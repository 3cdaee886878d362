"""The console menu, on a real terminal."""

import json
import os
import pty
import select
import subprocess

import pytest

from lab.process import DEADLINE, environment, run, wait_for

CHOICE = "Choice [1-5]: "
CTRL_C, CTRL_D, CTRL_Z, CTRL_BACKSLASH = b"\x03", b"\x04", b"\x1a", b"\x1c"


class Terminal:
    def __init__(self, box, prefix=()):
        self.master, slave = pty.openpty()
        command = ["setsid", "--ctty", *prefix, *box.command("menu")]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment(**box.env))
        os.close(slave)
        self.unread = b""
        self.type(b"", "Press Enter")
        self.banner = self.answer("", CHOICE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        try:
            self.process.wait(DEADLINE)
        finally:
            self.process.kill()

    def type(self, keys, expected):
        """All that was shown before `expected`."""

        def shown():
            if select.select([self.master], [], [], 0)[0]:
                self.unread += os.read(self.master, 65536)
            return expected.encode() in self.unread

        os.write(self.master, keys)
        try:
            wait_for(shown, expected)
        except TimeoutError:
            pytest.fail(f"no {expected!r} in {self.unread!r}")
        before, _, self.unread = self.unread.partition(expected.encode())
        return before.decode(errors="replace")

    def answer(self, line, expected):
        return self.type(line.encode() + b"\r", expected)


@pytest.fixture
def terminal(box, cleanup):
    return cleanup(Terminal(box))


def test_it_survives_keys_and_junk_and_runs_none_of_it(box, terminal):
    assert "Version: 1.0.0 (slot a)" in terminal.banner
    for key in (CTRL_C, CTRL_D):
        assert "Cancelled" in terminal.type(key, CHOICE)
        terminal.answer("4", "Type ERASE")
        assert "Cancelled" in terminal.type(key, CHOICE)
    for junk in (b"\xff\xfe\x00", b"!sh", b"5; date", b"x" * 256 + b"5", CTRL_Z + CTRL_BACKSLASH + b"6"):
        assert "Type a number" in terminal.type(junk + b"\r", CHOICE)
    status = terminal.answer(" 1 ", CHOICE)
    assert "no daemon is running" in status
    assert "Disk data:" in status
    assert ((box.root / "calls").read_text(), box.paths.reset_order.exists()) == ("", False)


def test_it_ends_when_its_input_does(box):
    assert CHOICE.encode() in run(*box.command("menu"), stdin=b"\n9\n", env=box.env).stdout


def test_a_factory_reset_needs_the_word_and_a_reboot_that_works(box, terminal):
    def erase(word, expected):
        terminal.answer("4", "Type ERASE to go on: ")
        assert expected in terminal.answer(word, CHOICE)
        return box.paths.reset_order.exists()

    assert not erase("y", "Cancelled")
    box.stand_in("systemctl", "exit 1")
    assert not erase("ERASE", "Failed")
    box.stand_in("systemctl")
    assert erase("ERASE", "Rebooting to erase.")
    box.paths.reset_order.unlink()
    box.stand_in("systemctl", "kill -TERM $$")
    assert erase("ERASE", "Rebooting to erase.")


def test_reboot_and_the_administrator_need_a_yes(box, terminal):
    box.stand_in("margay-stack", "echo one-time-way-in")
    for choice, program, result in (("3", "margay-stack", "one-time-way-in"), ("5", "systemctl", "Rebooting.")):
        for answer, shown, calls in (("", "Cancelled", 0), ("Y", result, 1)):
            terminal.answer(choice, "[y/N]: ")
            assert shown in terminal.answer(answer, CHOICE)
            assert len(box.calls(program)) == calls
    assert box.calls("margay-stack") == [f"margay-stack --state {box.paths.state} --reset-admin"]


def test_the_address_is_set(box, cleanup):
    terminal = cleanup(Terminal(box, box.own_network()))

    def begin(address, expected):
        terminal.answer("2", "Management port [")
        terminal.answer("eth0", "Address with prefix, or dhcp: ")
        return terminal.answer(address, expected)

    assert "an address looks like" in begin("192.0.2.10", CHOICE)
    begin("192.0.2.10/24", "Gateway (empty for none): ")
    terminal.answer("192.0.2.1", "DNS servers (empty to keep): ")
    terminal.answer("192.0.2.53, 192.0.2.54", "Apply? [y/N]: ")
    shown = terminal.answer("y", CHOICE)
    assert "The address is set." in shown
    assert "Address: https://192.0.2.10/" in shown
    stored = json.dumps(json.loads(box.paths.settings.read_text()))
    assert '"via": "192.0.2.1"' in stored
    assert '["192.0.2.53", "192.0.2.54"]' in stored
