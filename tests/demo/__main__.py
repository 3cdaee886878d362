"""Runs Margay with its console, local origins and light traffic, in a temporary folder. Ctrl-C ends it."""

import argparse
import contextlib
import json
import re
import secrets
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from .origins import Origins
from .policy import checked, commit_policy
from .traffic import Traffic

ADMINISTRATOR = "admin"
START_SECONDS = 300
SETTINGS = {
    "format": 1,
    "node": "demo",
    "workers": 1,
    "proxy": {"listen": ["127.0.0.1:0"]},
    "timeouts": {"drain_seconds": 0},
    "events": {"spool_mib": 64},
    "mirror": {"pcap": "output:mirror.pcapng", "file_mib": 16, "disk_mib": 64},
}


class StackEnded(Exception):
    pass


def main() -> None:
    parser = argparse.ArgumentParser(prog="demo", description=__doc__, allow_abbrev=False)
    parser.add_argument("--margayd", required=True, metavar="PATH", help="the daemon")
    parser.add_argument("--webui", required=True, metavar="DIR", help="the console's built files")
    parser.add_argument("--listen", default="127.0.0.1:0", metavar="ADDR:PORT", help="for HTTPS (a free local port)")
    arguments = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    try:
        with tempfile.TemporaryDirectory(prefix="margay-demo-") as folder:
            _demonstrate(Path(folder), arguments)
    except KeyboardInterrupt:
        pass
    except (StackEnded, httpx.HTTPError, OSError) as error:
        sys.exit(f"demo: {error}")


def _demonstrate(folder: Path, arguments: argparse.Namespace) -> None:
    state, log = folder / "state", folder / "stack.log"
    with Origins(folder) as origins, _stack(folder, origins, arguments) as stack:
        printed = _await_start(stack, log)
        password = secrets.token_hex(8)
        tls = ssl.create_default_context(cafile=printed["Certificate"])
        with httpx.Client(base_url=f"{printed['Address']}/api/v1", verify=tls, trust_env=False, timeout=60) as api:
            credentials = {"name": ADMINISTRATOR, "password": password}
            checked(api.post("/setup", json={"code": printed["Set-up code"], **credentials}))
            api.headers["X-Margay-CSRF"] = checked(api.post("/session", json=credentials))["csrf"]
            commit_policy(api)
            proxy = checked(api.get("/status"))["listeners"][0]["address"]
        traffic = Traffic(origins, proxy, state / "ca.pem")
        traffic.one_of_each()
        print(
            f"\nConsole:   {printed['Address']}\nUser:      {ADMINISTRATOR}\nPassword:  {password}\n"
            f"SHA-256:   {printed['SHA-256']}\nProxy:     {proxy}\nState:     {state}\n\n"
            "The browser will warn of the self-signed certificate with that fingerprint.\n"
            "Ctrl-C stops the demo and deletes its state.",
            flush=True,
        )
        stopping = threading.Event()
        threading.Thread(target=traffic.run, args=(stopping,), daemon=True).start()
        try:
            with traffic.building_go_client(folder):
                stack.wait()
        finally:
            stopping.set()
        raise StackEnded(f"Margay has ended:\n{log.read_text()[-2000:]}")


@contextlib.contextmanager
def _stack(folder: Path, origins: Origins, arguments: argparse.Namespace) -> Iterator[subprocess.Popen[bytes]]:
    config = folder / "margay.json"
    config.write_text(json.dumps(SETTINGS | origins.settings()))
    command = [sys.executable, "-m", "margay_mgmt.stack", "--state", str(folder / "state"), "--no-fsync"]
    command += ["--margayd", arguments.margayd, "--webui", arguments.webui, "--listen", arguments.listen]
    with (
        (folder / "stack.log").open("wb") as log,
        subprocess.Popen([*command, "--", "--config", str(config)], stdout=log, stderr=log) as stack,
    ):
        try:
            yield stack
        finally:
            stack.terminate()
            stack.wait()


def _await_start(stack: subprocess.Popen[bytes], log: Path) -> dict[str, str]:
    """The facts that the launcher prints, by their labels."""
    give_up = time.monotonic() + START_SECONDS
    while "margay: ready" not in (output := log.read_text()):
        if stack.poll() is not None or time.monotonic() > give_up:
            raise StackEnded(f"Margay did not start:\n{log.read_text()[-2000:]}")
        time.sleep(0.2)
    return dict(re.findall(r"^([\w -]+): +(.+?)(?:  \(.*)?$", output, re.MULTILINE))


def _interrupt(*_: object) -> None:
    """Once only, so that an impatient second Ctrl-C leaves nothing behind."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


main()
