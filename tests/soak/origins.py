"""The origins, good and bad, on both IP versions."""

import socket

from lab.origin import Origin, server_context
from lab.responder import Responder, crl, pointing
from soak.flows import answer

# Each has a certificate of its own, so that the signer has work.
SITES = [f"site{number}.test" for number in range(40)]
BYPASSED, UNSHOWN, SWINGING, BLOCKED = "bank.test", "unshown.test", "swinging.test", "blocked.test"
EXPIRED, MISNAMED, REVOKED = "expired.test", "misnamed.test", "revoked.test"
NAMES = [*SITES, BYPASSED, UNSHOWN, SWINGING, BLOCKED, EXPIRED, MISNAMED, REVOKED]
TLS_PORT, PLAIN_PORT, CLOSED_PORT = 443, 80, 9


class ForgetfulOrigin(Origin):
    """It keeps no visit that has ended, and picks its certificate by name. `strays` has what no flow explains."""

    def __init__(self, flows, strays, port, contexts=None):
        self._contexts, self._strays = contexts, strays
        listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
        super().__init__(lambda visit: answer(flows, visit), contexts and contexts[SITES[0]], listener=listener)

    def _serve(self, visit):
        try:
            super()._serve(visit)
        except LookupError as error:
            self._strays.append(str(error))
        finally:
            self.visits.remove(visit)

    def _note_name(self, tls, name, context):
        tls.context = self._contexts.get(name, context)


def start_origins(rack, root, flows, strays):
    with rack.network.inside("box"):
        responder = rack.enter_context(Responder())
    url = responder.serve(None)
    identities = {name: root.leaf(name) for name in NAMES} | {
        EXPIRED: root.leaf(EXPIRED, days=(-9, -2)),
        MISNAMED: root.leaf("another.test"),
        REVOKED: root.leaf(REVOKED, extensions=pointing(crl=url)),
    }
    responder.put(url, lambda _: crl(root, [identities[REVOKED]]))
    contexts = {name: server_context(identity) for name, identity in identities.items()}
    with rack.network.inside("origin"):
        rack.enter_context(ForgetfulOrigin(flows, strays, TLS_PORT, contexts))
        rack.enter_context(ForgetfulOrigin(flows, strays, PLAIN_PORT))
