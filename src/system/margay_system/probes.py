"""Whether this release works: the questions that the judge of a trial asks."""

import http.client
import json
import ssl
from urllib.parse import urlsplit

from . import commands, files
from .paths import Paths

# How margayd words a test that it did not begin, and a key that waits for a person.
NOT_RUN = "the self-test cannot run"
LOCKED = " is locked"


def api_status(paths: Paths, timeout: float) -> int | None:
    """The HTTP status of the API's health check, or None without an answer."""
    # The certificate is not for loopback, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    port = urlsplit(str(files.read_json(paths.stack).get("url", ""))).port or 443
    connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=timeout, context=context)
    try:
        connection.request("GET", "/api/v1/health")
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def live_fault(paths: Paths, timeout: float) -> str | None:
    """Why the running daemon fails its self-test, or None."""
    return _fault("--live", "--state", paths.state, timeout=timeout)


def private_fault(timeout: float) -> str | None:
    """The same for a throwaway daemon with a CA of its own."""
    return _fault(timeout=timeout)


def waits_for_a_person(paths: Paths, fault: str) -> bool:
    """A CA whose passphrase or PIN is typed is locked after every boot, whatever the release."""
    if not (NOT_RUN in fault and fault.endswith(LOCKED)):
        return False
    ca = json.loads(commands.run("margayd", "ctl", "--state", paths.state, "config"))["document"].get("ca", {})
    return not (ca.get("passphrase_file") or ca.get("pin_file"))


def _fault(*flags: object, timeout: float) -> str | None:
    done = commands.attempt("margayd", "self-test", *flags, timeout=timeout)
    return commands.complaint(done).removeprefix("margayd: ") if done.returncode else None
