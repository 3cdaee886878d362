"""What the clients trust, and the sessions that they resume."""

import ssl

from lab.process import wait_for
from lab.stream import set_up

VERSIONS = ("1.2", "1.3")


class Trust:
    def __init__(self, root):
        self._root, self._under_way = root, set()
        self._contexts, self._sessions = {}, {}

    def install(self, margay_pem):
        """Returns once no handshake relies on the earlier roots."""
        origin_pem = self._root.pem.decode()
        roots = {"margay": margay_pem, "origin": origin_pem, "both": margay_pem + origin_pem, "nobody": None}
        self._contexts = {(who, it): _context(pem, it) for who, pem in roots.items() for it in VERSIONS}
        self._sessions = {}
        earlier = self._under_way.copy()
        wait_for(lambda: earlier.isdisjoint(self._under_way.copy()), "the handshakes under way", 120)

    def handshake(self, link, name, trusted, version, resumes):
        """A client that trusts "nobody" accepts any certificate."""
        self._under_way.add(link)
        try:
            context = self._contexts[trusted, version]
            link.start_tls(context, name, self._sessions.get((context, name)) if resumes else None)
        finally:
            self._under_way.discard(link)

    def keep_session(self, link):
        if link.tls:
            self._sessions[link.tls.context, link.tls.server_hostname] = link.tls.session

    def is_genuine(self, link):
        return self._root.der in link.tls.get_verified_chain()


def _context(pem, version):
    if pem:
        return set_up(ssl.create_default_context(cadata=pem), version=version)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return set_up(context, version=version)
