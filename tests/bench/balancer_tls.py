"""Contenders that publish a service over TLS: terminating for a plain backend, or serving files."""

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

from .contender import LISTEN, Contender, Figures, Proxy
from .identity import Identity, make_identity
from .lab import CIPHER, ORIGIN_IP, Lab
from .margay import ask, margay
from .peers import serve_haproxy
from .process import LabError

BACKEND = f"{ORIGIN_IP}:80"


def kernel_tls_obstacle() -> str | None:
    """Why kernel TLS cannot be measured on this machine."""
    if not Path("/proc/net/tls_stat").exists():
        return "this kernel has not loaded its tls module"
    if any(mark in Path("/proc/cpuinfo").read_text() for mark in ("QEMU Virtual CPU", "QEMU TCG")):
        return "the processor is emulated"
    return None


def terminating(name: str, kernel: bool = False) -> Contender:
    def prepare(lab: Lab) -> str:
        lab.serve_files("origin", "backend", BACKEND, f"listen {BACKEND} backlog=4096;")
        return f"""pool = "web"
            [[pools]]
            name = "web"
            backends = [{{address = "{BACKEND}"}}]
            [tls]
            kernel = {str(kernel).lower()}"""

    return _publishing(name, "tls", prepare, "engine" if kernel else None)


def streaming(name: str, kernel: bool = False) -> Contender:
    def prepare(lab: Lab) -> str:
        shutil.copytree(lab.www, lab.dir / "margay/content/www")
        return 'root = "www"'

    return _publishing(name, "stream", prepare, "streaming" if kernel else None)


def _publishing(name: str, kind: str, prepare: Callable[[Lab], str], kernel_path: str | None) -> Contender:
    daemon = margay(name, ingress=("--config", "margay.toml"))

    def launch(lab: Lab, program: str) -> Proxy:
        ca, leaf = _identities(lab)
        document = f"""format = 1
            [[virtual_servers]]
            name = "bench"
            kind = "{kind}"
            listen = "{LISTEN}"
            certificates = [{{certificate = "{leaf.cert}", key = "{leaf.key}"}}]
            {prepare(lab)}"""
        lab.write("margay.toml", document)
        proxy = daemon.launch(lab, program)

        def own_figures() -> Figures:
            if kernel_path and (path := ask(lab, "status")["kernel_tls"][kernel_path]) != "kernel":
                raise LabError(f"{name} did not use kernel TLS: {path}")
            return proxy.own_figures()

        return Proxy(proxy.process, ca.cert, own_figures)

    return dataclasses.replace(daemon, launch=launch)


def _haproxy(lab: Lab, program: str) -> Proxy:
    ca, leaf = _identities(lab)
    lab.serve_files("origin", "backend", BACKEND, f"listen {BACKEND} backlog=4096;")
    lines = f"""bind {LISTEN} ssl crt {leaf.bundle(lab.dir / "haproxy.pem")} no-tls-tickets
    server backend {BACKEND} check inter 1s"""
    return Proxy(serve_haproxy(lab, program, lines), ca.cert)


def _nginx(lab: Lab, _program: str) -> Proxy:
    ca, leaf = _identities(lab)
    server = f"""listen {LISTEN} ssl backlog=4096; output_buffers 2 32k;
        ssl_certificate {leaf.cert}; ssl_certificate_key {leaf.key};
        ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites {CIPHER};"""
    return Proxy(lab.serve_files("box", "nginx", LISTEN, server), ca.cert)


def _identities(lab: Lab) -> tuple[Identity, Identity]:
    ca = make_identity(lab.dir / "service-ca")
    return ca, make_identity(lab.dir / "service", ca)


HAPROXY = Contender("haproxy", "haproxy", _haproxy)
NGINX = Contender("nginx", "nginx", _nginx)  # without kernel TLS
