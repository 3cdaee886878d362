"""`margay-system menu`: the console's few ways to rescue a box. It needs no other service, and offers no shell."""

import contextlib
import copy
import ipaddress
import os
import signal
import sys
import termios
import time
from collections.abc import Iterator
from typing import Any

from . import banner, commands, files, machine, reset, status
from .errors import Refusal
from .paths import Paths

MAX_ANSWER = 256


class Cancelled(Exception):
    pass


def main(paths: Paths) -> None:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_IGN)
    # Boot has better uses for the processor, and `serve` shows the banner.
    is_wanted = False
    while True:
        try:
            if is_wanted:
                Menu(paths).offer()
            else:
                is_wanted = True
                ask("Press Enter for the menu.\n")
        except (Cancelled, KeyboardInterrupt):
            say("\nCancelled.")
        except EOFError:
            return
        except Exception as error:
            say(f"Failed: {error}")
            is_wanted = False


class Menu:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.choices = {
            "1": ("Status", self.show_status),
            "2": ("Set the management address", self.set_address),
            "3": ("Reset the administrator", self.reset_administrator),
            "4": ("Factory reset", self.factory_reset),
            "5": ("Reboot", self.reboot),
        }

    def offer(self) -> None:
        addresses = []
        # A broken network must leave the other choices.
        with contextlib.suppress(Exception):
            addresses = machine.network(self.paths).management_addresses()
        say(f"\n{banner.text(self.paths, addresses, banner.version_line(self.paths))}\n")
        say("\n".join(f"  {key}  {title}" for key, (title, _) in self.choices.items()))
        while (choice := ask("Choice [1-5]: ")) and choice not in self.choices:
            say("Type a number from 1 to 5.")
        if choice:
            try:
                self.choices[choice][1]()
            except (Cancelled, EOFError):
                raise
            except Exception as error:
                say(f"Failed: {error}")

    def show_status(self) -> None:
        box = status.describe(self.paths, machine.network(self.paths))
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(box["time"]))
        say(f"Host name: {box['hostname']}\nTime: {when}{'' if box['time_synchronised'] else ' (not synchronised)'}")
        daemon = commands.attempt("margayd", "ctl", "--state", self.paths.state, "status", timeout=10)
        say(f"Dataplane: {commands.complaint(daemon) if daemon.returncode else 'running'}")
        for disk in box["disks"]:
            say(f"Disk {disk['name']}: {disk['free_bytes'] >> 20} of {disk['bytes'] >> 20} MiB free")
        for port in box["ports"]:
            link = "link" if port["link"] else "no link"
            say(f"Port {port['name']}: {port['mac']}, {link}, {port['stack']} {' '.join(port['addresses'])}")
        for notice in box["notices"]:
            say(f"Notice: {notice['detail']}")

    def set_address(self) -> None:
        network = machine.network(self.paths)
        before = network.settings()
        settings: dict[str, Any] = copy.deepcopy(before["settings"])
        management = settings["management"]
        port = next((port["name"] for port in network.ports() if port["stack"] == "management"), "")
        if (chosen := ask(f"Management port [{port}]: ")) not in ("", port):
            management["port"] = chosen
        address = ask("Address with prefix, or dhcp: ")
        if address.lower() == "dhcp":
            management.update(dhcp=True, addresses=[], routes=[])
        else:
            management.update(dhcp=False, addresses=[address], routes=[])
            anywhere = "0.0.0.0/0" if _version_of(address) == 4 else "::/0"
            if gateway := ask("Gateway (empty for none): "):
                management["routes"] = [{"to": anywhere, "via": gateway}]
            if servers := ask("DNS servers (empty to keep): ").replace(",", " ").split():
                settings["dns"]["servers"] = servers
        agree("Apply?")
        network.apply_settings(settings, before["serial"])
        say("The address is set.")

    def reset_administrator(self) -> None:
        agree("Reset the administrator?")
        say(commands.run("margay-stack", "--state", self.paths.state, "--reset-admin", timeout=300))

    def factory_reset(self) -> None:
        say("This erases the CA's keys, the configuration, all users and all logs, and cannot be undone.")
        if ask("Type ERASE to go on: ") != "ERASE":
            raise Cancelled
        reset.order(self.paths)
        try:
            machine.stop(self.paths)
        except (Refusal, OSError):
            # Or some later reboot would erase the box unasked.
            files.remove(self.paths.reset_order)
            raise
        say("Rebooting to erase.")

    def reboot(self) -> None:
        if "on trial" in banner.version_line(self.paths):
            say("This release is on trial, so a reboot returns to the one before it.")
        agree("Reboot?")
        machine.stop(self.paths)
        say("Rebooting.")


def ask(prompt: str) -> str:
    """Ctrl-C and Ctrl-D cancel. EOFError means that the terminal is gone."""
    with _interruptible():
        try:
            os.write(sys.stdout.fileno(), banner.printable(prompt).encode())
            line = sys.stdin.buffer.readline(MAX_ANSWER)
            piece = line
            while len(piece) == MAX_ANSWER and not piece.endswith(b"\n"):
                piece = sys.stdin.buffer.readline(MAX_ANSWER)
        except OSError:
            raise EOFError from None
    if not piece:
        try:
            termios.tcgetattr(sys.stdin)
        except termios.error:
            raise EOFError from None
        # Some lines give nothing but ends of file.
        time.sleep(0.2)
        raise Cancelled
    return line.decode(errors="replace").strip()


def agree(question: str) -> None:
    if ask(f"{question} [y/N]: ").lower() not in ("y", "yes"):
        raise Cancelled


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(sys.stdout.fileno(), f"{banner.printable(message)}\n".encode())


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Only a question can be interrupted, never a change."""

    def cancel(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise Cancelled

    signal.signal(signal.SIGINT, cancel)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _version_of(address: str) -> int:
    if "/" in address:
        with contextlib.suppress(ValueError):
            return ipaddress.ip_interface(address).version
    raise Refusal("invalid", "an address looks like 192.0.2.10/24")
