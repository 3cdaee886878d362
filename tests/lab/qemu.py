"""A virtual machine with a disk file, a serial console and network ports. It needs no root and no kernel module."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from lab.process import Background, run

# Never detected: under nested virtualisation /dev/kvm can open and then hang the guest.
ACCELERATOR = os.environ.get("MARGAY_QEMU_ACCEL") or "tcg"
# Translated code is reused only if programs load at the same address each time. systemd-boot passes the option on.
EMULATED = ("-cpu", "qemu64", "-smbios", "type=11,value=io.systemd.boot.kernel-cmdline-extra=norandmaps")
# UEFI's code and its empty variables, where Debian's and FreeBSD's packages put them.
FIRMWARES = (
    ("/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"),
    ("/usr/local/share/qemu/edk2-x86_64-code.fd", "/usr/local/share/qemu/edk2-i386-vars.fd"),
)
TERMINAL_CONTROLS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[c78])|[\r\0]")


class Machine:
    """Its disk is a raw copy of `image`, longer by `extra_bytes`. `networks` are those of `lab.qemu_network`."""

    def __init__(self, folder, image, extra_bytes, networks):
        self.folder, self.networks = Path(folder), networks
        self.disk = self.folder / "disk.raw"
        run("qemu-img", "convert", "-O", "raw", image, self.disk)
        os.truncate(self.disk, self.disk.stat().st_size + extra_bytes)
        found = [files for files in FIRMWARES if Path(files[0]).exists()]
        assert found, "UEFI firmware for QEMU is not installed: Debian's package is ovmf"
        self._firmware, variables = found[0]
        self._variables = shutil.copyfile(variables, self.folder / "variables.fd")
        self._logs, self._qemu = [], None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut_power()
        self.disk.unlink()

    def power_on(self, clock=None):
        """`clock` is what the hardware clock shows."""
        self._logs.append(self.folder / f"serial{len(self._logs)}.log")
        with contextlib.ExitStack() as stack:
            plugs = [stack.enter_context(network.plug()) for network in self.networks]
            command = self._command(clock or datetime.now(UTC))
            for network, plug in zip(self.networks, plugs, strict=True):
                command += network.qemu_options(plug)
            descriptors = [plug.fileno() for plug in plugs]
            self._qemu = Background(command, self._logs[-1], stdin=subprocess.PIPE, pass_fds=descriptors)

    def cut_power(self):
        if self._qemu:
            self._qemu.process.kill()
            self._qemu.stop()

    def console(self, since=0):
        """All that the serial port has shown. Its length marks a place for a later `since`."""
        text = "".join(log.read_text(errors="replace") for log in self._logs)
        return TERMINAL_CONTROLS.sub("", text)[since:]

    def type_line(self, line):
        self._qemu.process.stdin.write(f"{line}\r".encode())
        self._qemu.process.stdin.flush()

    def wait_until(self, condition, what, timeout, interval=0.5):
        """The first true value of `condition()`. It asks seldom, because the guest needs the processor."""
        give_up = time.monotonic() + timeout
        while not (value := condition()):
            assert self._qemu.process.poll() is None, f"QEMU ended with {self._qemu.process.returncode} before {what}"
            assert time.monotonic() < give_up, f"waited {timeout:.0f} s for {what}"
            time.sleep(interval)
        return value

    def wait_console(self, pattern, since, timeout):
        search = re.compile(pattern, re.S).search
        return self.wait_until(lambda: search(self.console(since)), f"{pattern!r} on the console", timeout)

    def _command(self, clock):
        return [
            *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none"),
            *("-machine", "q35", "-accel", ACCELERATOR, *(EMULATED if ACCELERATOR == "tcg" else ("-cpu", "host"))),
            *("-m", "2048", "-rtc", f"base={clock:%Y-%m-%dT%H:%M:%S}"),
            *("-drive", f"if=pflash,format=raw,readonly=on,file={escaped(self._firmware)}"),
            *("-drive", f"if=pflash,format=raw,file={escaped(self._variables)}"),
            # The host outlives the guest's power cuts, so nothing has to reach its own disk.
            *("-drive", f"if=none,id=disk,format=raw,cache=unsafe,file={escaped(self.disk)}"),
            *("-device", "virtio-blk-pci,drive=disk,bootindex=0", "-device", "virtio-rng-pci"),
            *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
        ]


def escaped(value):
    """For one of QEMU's lists of options."""
    return str(value).replace(",", ",,")
