"""A client on one side of a guest and an origin on the other, with the guest as their router."""

import contextlib
import secrets
import socket
import ssl

from lab.client import client_context
from lab.daemon import NAME
from lab.drafting import ok, put_in_force
from lab.guest import CHEAP_TLS, REQUEST_DEADLINE
from lab.origin import Origin, server_context
from lab.pki import Identity
from lab.stream import Stream

TRANSPARENT_PORT = 3129
# The ends of the link inside the box by which the fetcher leaves through the management port.
PRIVATE_LINK = ("192.0.0.5", "192.0.0.6")
FILLER = bytes(1 << 20)


def answer(visit):
    """Answers a line "WORD MEBIBYTES" with that much filler, and the word in capitals."""
    visit.socket.settimeout(REQUEST_DEADLINE)
    word, mebibytes = visit.recv_until(b"\n").split()
    for _ in range(int(mebibytes)):
        visit.send(FILLER)
    visit.send(word.upper())
    visit.finish()


class Traffic(Origin):
    """Make it before the guest is switched on."""

    def __init__(self, guest):
        self.guest, self.root = guest, Identity.root(guest.folder)
        super().__init__(answer, server_context(self.root.leaf(NAME), **CHEAP_TLS))
        self.origin_address = guest.outside.address(100)
        guest.outside.serve(self.origin_address, 443, self.port)
        self._to_origin = guest.inside.forward(self.origin_address, 443)
        management = (guest.management.lease, *PRIVATE_LINK)
        self.to_management = {address: guest.inside.forward(address, 443) for address in management}
        self.ca = guest.folder / "ca.pem"

    def deploy(self):
        """Makes the box a router that intercepts, with a mirror port. No firewall rule is given."""
        guest, api = self.guest, self.guest.api
        names = {port["mac"]: port["name"] for port in guest.get("/system")["ports"]}
        current = guest.get("/system/settings")
        current["settings"]["traffic"]["ports"] = [
            {"name": names[side.mac], "addresses": [f"{side.address(1)}/24"], "clients": side is guest.inside}
            for side in (guest.inside, guest.outside)
        ]
        ok(api.put("/system/settings", json={"settings": current["settings"], "base_serial": current["serial"]}))
        ok(api.post("/trust/extra_roots", content=self.root.pem, headers={"If-Match": "*"}))
        put_in_force(
            api,
            transparent={"listen": [f"0.0.0.0:{TRANSPARENT_PORT}"]},
            # An emulated processor can stall for longer than the defaults allow.
            timeouts={"signer_seconds": 60, "handshake_seconds": 60},
            outputs=[{"name": "sensor", "kind": "port", "port": names[guest.monitor.mac]}],
        )
        self.ca.write_bytes(active_ca(guest))
        self.wait_flowing()

    def exchange(self, mebibytes=0, **options):
        """A whole flow from a client that trusts only the box's CA. Returns its word and the certificate it saw."""
        word = f"word-{secrets.token_hex(8)}".encode()
        with Stream(socket.create_connection(self._to_origin)) as client:
            client.start_tls(client_context(self.ca, **options), NAME)
            client.send(b"%b %d\n" % (word, mebibytes))
            answer = client.recv_all()
            is_intact = answer == FILLER * mebibytes + word.upper()  # pytest would take minutes to show a difference
            assert is_intact, f"a wrong answer of {len(answer)} bytes"
            certificate = client.tls.getpeercert(binary_form=True)
            client.finish()
        return word, certificate

    def wait_flowing(self):
        """The firewall follows the daemon within seconds. Until then a flow fails, or is routed as it is."""

        def flows():
            with contextlib.suppress(OSError, ssl.SSLError):
                return self.exchange()

        self.guest.wait_until(flows, "a flow to be decrypted", REQUEST_DEADLINE, interval=2)


def active_ca(guest):
    [root] = [root for root in guest.get("/public/ca")["items"] if root["active"]]
    return guest.api.get(f"/public/ca/{root['sha256']}/pem").raise_for_status().content
