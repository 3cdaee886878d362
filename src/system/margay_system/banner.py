"""What the consoles show, so that an operator can find the box and know that it is this one."""

import contextlib
import os
from typing import Any

from . import files, firmware, machine
from .errors import Refusal
from .paths import Paths


def version_line(paths: Paths) -> str:
    line = f"Version: {machine.release(paths)['version']}"
    try:
        status = firmware.status(paths)
    except Refusal:
        return line
    return f"{line} (slot {status['running']}{', on trial' if status['on_trial'] else ''})"


def text(paths: Paths, addresses: list[str], version: str) -> str:
    stack: dict[str, Any] = files.read_json(paths.stack)
    urls = [f"https://[{address}]/" if ":" in address else f"https://{address}/" for address in addresses]
    lines = ["Margay", *(f"Address: {url}" for url in urls or ["none yet"])]
    lines.append(f"SHA-256: {stack['fingerprint']}" if stack.get("fingerprint") else "Management is starting.")
    if stack.get("setup_code"):
        lines.append(f"Set-up code: {stack['setup_code']}")
    return "\n".join([*lines, version])


def show(paths: Paths, message: str) -> None:
    """On every console. One that is missing or stopped holds nothing up."""
    with contextlib.suppress(OSError):
        for path in machine.system.consoles(paths):
            with contextlib.suppress(OSError):
                console = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK)
                try:
                    os.write(console, f"\n{printable(message)}\n".encode())
                finally:
                    os.close(console)


def printable(message: str) -> str:
    """Text from elsewhere must not steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in message)
