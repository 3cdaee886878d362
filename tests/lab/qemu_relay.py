"""Joins its standard input, a socket, to a port on loopback. QEMU runs it for each connection to an origin."""

import contextlib
import socket
import sys
import threading


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    guest, origin = socket.socket(fileno=0), socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    threading.Thread(target=copy, args=(guest, origin), daemon=True).start()
    copy(origin, guest)
