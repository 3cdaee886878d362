"""The socket of the console and the API, and the address that people are told to open."""

import errno
import ipaddress
import os
import socket

from margay_mgmt.stack.programs import CannotStart


class Listener:
    def __init__(self, address: str) -> None:
        self.socket = _bind(address)
        self.host, self.port = self.socket.getsockname()[:2]
        self.address = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        self.url = f"https://{self.address}"
        if self.host in ("127.0.0.1", "0.0.0.0", "::"):
            owns_localhost = self.host == "::" or self._reserve_ipv6_loopback()
            self.url = f"https://{'localhost' if owns_localhost else '127.0.0.1'}:{self.port}"

    def _reserve_ipv6_loopback(self) -> bool:
        """Browsers try ::1 first for localhost, so no other program may answer there. False if one has the port."""
        try:
            self._reserved = socket.socket(socket.AF_INET6)
            self._reserved.bind(("::1", self.port))
        except OSError as error:
            return error.errno != errno.EADDRINUSE  # any other error means that there is no ::1
        return True


def _bind(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        ip = ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
        family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
        listener = socket.create_server((str(ip), int(port)), family=family, dualstack_ipv6=str(ip) == "::")
    except (ValueError, OverflowError):
        raise CannotStart(f"--listen: {address} is not an IP address and a port") from None
    except OSError as error:
        raise CannotStart(f"--listen: cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
    listener.setblocking(False)
    return listener
