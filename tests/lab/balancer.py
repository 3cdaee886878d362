"""Real nginx backends for virtual servers, and what a daemon says of them."""

import getpass
import json
import random
import shutil
import signal
from pathlib import Path

from lab.daemon import authority
from lab.process import Background, free_port, wait_for

CONFIG = """
daemon off;
master_process off;
user {user};
pid {folder}/nginx.pid;
error_log stderr warn;
events {{ worker_connections 4096; }}
http {{
    client_body_temp_path {folder}/temp;
    proxy_temp_path {folder}/temp;
    fastcgi_temp_path {folder}/temp;
    uwsgi_temp_path {folder}/temp;
    scgi_temp_path {folder}/temp;
    log_format json escape=json '{{"method": "$request_method", "path": "$request_uri", "status": $status, '
        '"host": "$http_host", "sni": "$ssl_server_name", "client": "$remote_addr", "server": "$server_addr", '
        '"proxied_client": "$proxy_protocol_addr", "proxied_port": "$proxy_protocol_port"}}';
    access_log {folder}/requests.jsonl json;
    keepalive_timeout 600s;
    keepalive_requests 1000000;
    client_max_body_size 0;
    server {{
        {directives}
        root {folder}/site;
        add_header X-Backend {name} always;
        location = / {{ return 200 {name}; }}
        location = /health {{ if (-f {folder}/sick) {{ return 503; }} return 200; }}
        location /uploads/ {{ dav_methods PUT; create_full_put_path on; }}
    }}
}}
"""
# Quick verdicts, and no false ones on a loaded machine.
QUICK_CHECKS = {"interval_millis": 100, "timeout_millis": 5000}


class Backend(Background):
    """Answers `/` with its name, `/health` with 200 or 503, and other paths from `site`. It takes PUT in `/uploads/`.

    `hosts` are the addresses to listen on, the first being its own. `identity` turns TLS on. `prefix` goes before
    the command (`ip netns exec NAME`).
    """

    def __init__(
        self, folder, name, hosts=("127.0.0.1",), port=None, *, identity=None, proxy=False, directives="", prefix=()
    ):
        self.name, self.folder, self.site = name, Path(folder), Path(folder) / "site"
        self.site.mkdir(parents=True)
        self.address = (hosts[0], port or free_port())
        options = " ssl" * bool(identity) + " proxy_protocol" * proxy
        directives += "".join(f"listen {authority((host, self.address[1]))}{options};" for host in hosts)
        if identity:
            directives += f"ssl_certificate {identity.cert_file}; ssl_certificate_key {identity.key_file};"
            directives += "ssl_protocols TLSv1.2 TLSv1.3;"
        config = self.folder / "nginx.conf"
        config.write_text(CONFIG.format(user=getpass.getuser(), folder=self.folder, name=name, directives=directives))
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        self._command = [*prefix, program, "-e", "stderr", "-p", self.folder, "-c", config]
        self.start()

    def start(self):
        """Also after `kill`."""
        pid_file = self.folder / "nginx.pid"
        pid_file.unlink(missing_ok=True)
        super().__init__(self._command, self.folder / "nginx.log")
        self.wait_until(pid_file.exists, "nginx to listen")

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def set_sick(self, sick):
        (self.folder / "sick").unlink(missing_ok=True)
        if sick:
            (self.folder / "sick").touch()

    def publish(self, name, size=200_000):
        """Returns the body, which is the same on every backend."""
        body = random.Random(name).randbytes(size)
        (self.site / name).write_bytes(body)
        return body

    def requests(self, path=None):
        """Those answered so far, with the fields of `log_format`."""
        lines = (self.folder / "requests.jsonl").read_text().split("\n")[:-1]
        return [request for request in map(json.loads, lines) if path in (None, request["path"])]

    def entry(self, **settings):
        """For a pool's `backends`."""
        return {"address": authority(self.address)} | settings


def backend_states(daemon, pool):
    """What the op `balancer` says of each backend, in the pool's order."""
    return next(entry["backends"] for entry in daemon.control("balancer")["pools"] if entry["name"] == pool)


def wait_states(daemon, pool, field, expected):
    """Waits until the backends' values of `field` are the list `expected`, and returns their states."""

    def reached():
        states = backend_states(daemon, pool)
        return [state[field] for state in states] == expected and states

    return wait_for(reached, f"{field} to be {expected} in pool {pool}")


def ask(client):
    """The name of the backend behind a connection, which stays open."""
    client.send(b"GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n")
    length = client.recv_until(b"\r\n\r\n").partition(b"Content-Length:")[2].split()[0]
    return client.recv_exactly(int(length)).decode()
