"""Virtual servers that terminate TLS in front of scripted origins."""

from lab.client import Client, client_context
from lab.daemon import authority
from lab.process import free_port


def files(identity):
    """An entry for `certificates`."""
    return {"certificate": identity.cert_file, "key": identity.key_file}


class Sites:
    """Each server has a pool of the same name, without health checks. Set `daemon` before connecting."""

    def __init__(self, root, identity):
        self.daemon = None
        self.ports, self.servers, self.pools = {}, {}, {}
        self._roots, self._certificates = root.cert_file, [files(identity)]

    def add(self, name, backends, pool=None, host="127.0.0.1", **settings):
        """`backends` are origins, or (host, port)."""
        self.ports.setdefault(name, free_port())
        listen = authority((host, self.ports[name]))
        server = {"name": name, "kind": "tls", "listen": listen, "pool": name, "certificates": self._certificates}
        self.servers[name] = server | settings
        addresses = [{"address": authority(getattr(backend, "address", backend))} for backend in backends]
        self.pools[name] = {"name": name, "backends": addresses, "health": {"kind": "none"}} | (pool or {})
        return self

    def config(self):
        return {"proxy": None, "virtual_servers": [*self.servers.values()], "pools": [*self.pools.values()]}

    def context(self, **options):
        return client_context(self._roots, **options)

    def open(self, name, source=None):
        """Connected, with no handshake yet."""
        return Client(self.daemon, ("127.0.0.1", self.ports[name]), source)

    def connect(self, name, **options):
        return self.open(name).handshake(context=self.context(**options))
