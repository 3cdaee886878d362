"""Stream servers: the daemon's own nginx, serving a content folder or a cached origin."""

import http.client
import os
import random
import signal
import socket
import ssl
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab.daemon import NAME, Daemon
from lab.pki import Identity
from lab.process import DEADLINE, free_port, run, wait_for
from lab.responder import FETCHING, Responder, ocsp_response, pointing

MIB = 1 << 20
# Longer than the socket buffers, and than two of the cache's slices.
FILM = random.Random(1).randbytes(10 * MIB)
STREAM_USER = 60807


def keys(identity):
    return {"certificate": str(identity.cert_file), "key": str(identity.key_file)}


class Stream:
    """A virtual server's settings, and its client."""

    def __init__(self, issuer, identity, name="films", host="127.0.0.1", **settings):
        self.roots, self.port = issuer.cert_file, free_port()
        self.settings = {"name": name, "kind": "stream", "listen": f"{host}:{self.port}"}
        self.settings |= {"certificates": [keys(identity)]} | ({} if "pool" in settings else {"root": "films"})
        self.settings |= settings

    def connect(self, name=NAME, source="127.0.0.1", client=None):
        tls = ssl.create_default_context(cafile=self.roots)
        if client:
            tls.load_cert_chain(client.cert_file, client.key_file)
        link = http.client.HTTPConnection(name)
        plain = socket.create_connection(("127.0.0.1", self.port), DEADLINE, (source, 0))
        link.sock = tls.wrap_socket(plain, server_hostname=name)
        return link

    def get(self, path="/film.mp4", headers=None, method="GET", **options):
        with closing(self.connect(**options)) as link:
            link.request(method, path, headers=headers or {})
            answer = link.getresponse()
            return SimpleNamespace(status=answer.status, headers=answer.headers, body=answer.read())

    def begin_download(self):
        link = self.connect()
        link.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        link.request("GET", "/film.mp4", headers={"Connection": "close"})
        return link.getresponse()


class WebOrigin(ThreadingHTTPServer):
    """Answers with its name, but `/film.mp4` with ranges of the film."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, headers = 200, self.server.label.encode(), {}
            if self.path == "/health":
                status = 200 if self.server.is_healthy else 503
            else:
                self.server.requests.append(self.headers)
            if self.path == "/film.mp4":
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                status, body = 206, FILM[first : last + 1]
                headers = {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{len(FILM)}"}
            elif self.path == "/live":
                headers = {"Cache-Control": "no-store"}
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self, label, identity=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.label, self.is_healthy, self.requests = label, True, []
        self.address = f"127.0.0.1:{self.server_port}"
        if identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(identity.cert_file, identity.key_file)
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def publish(daemon):
    films = daemon.state / "content/films"
    films.mkdir(parents=True)
    (films / "film.mp4").write_bytes(FILM)
    return films


def serving(*streams, **more):
    return {"virtual_servers": [stream.settings for stream in streams], **more}


def masters(daemon):
    processes = [_status(process) for process in Path("/proc").glob("[0-9]*")]
    return [it for it in processes if (it.get("Name"), it.get("PPid")) == ("nginx", str(daemon.pid))]


def _status(process):
    try:
        lines = (process / "status").read_text().splitlines()
    except OSError:
        return {}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def is_refused(stream):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", stream.port)) != 0


@pytest.fixture(scope="module")
def box(tmp_path_factory, root, identity):
    other = root.intermediate().leaf("*.other.test", key="rsa2048")
    streams = {
        "open": Stream(root, identity, certificates=[keys(identity), keys(other)], alpn=["h2", "http/1.1"]),
        "listed": Stream(root, identity, "listed", "[::]", allow=["127.0.0.0/24"], deny=["127.0.0.9/32"]),
        "staff": Stream(root, identity, "staff", client_certificates="required", client_ca=str(root.cert_file)),
        "dated": Stream(root, identity, "dated", profile="compatible", hsts_seconds=0),
    }
    with Daemon(tmp_path_factory.mktemp("streaming"), serving(*streams.values(), proxy=None)) as daemon:
        yield SimpleNamespace(daemon=daemon.wait_ready(), films=publish(daemon), **streams)


def test_a_folder_is_served_whole_and_in_ranges_with_hsts(box):
    whole = box.open.get()
    assert (whole.status, whole.headers["Content-Type"], whole.body == FILM) == (200, "video/mp4", True)
    assert whole.headers["Strict-Transport-Security"] == "max-age=31536000"
    part = box.open.get(headers={"Range": "bytes=5000000-5000099"})
    assert (part.status, part.body) == (206, FILM[5_000_000:5_000_100])
    assert box.open.get(headers={"Range": f"bytes={len(FILM)}-"}).status == 416
    assert box.open.get(method="PUT").status == 403
    assert "Strict-Transport-Security" not in box.dated.get(method="HEAD").headers


def test_the_name_chooses_the_certificate_and_http2_is_spoken(box):
    assert box.open.get(method="HEAD", name="www.other.test").status == 200
    url = f"https://127.0.0.1:{box.open.port}/film.mp4"
    assert run("curl", "-sS", "--cacert", box.open.roots, "-w", "%{http_version}", url).stdout == FILM + b"2"


def test_only_the_compatible_profile_takes_cbc(box):
    def takes(stream):
        options = ["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA", "-connect", f"127.0.0.1:{stream.port}"]
        return run("openssl", "s_client", *options, check=False).returncode == 0

    assert (takes(box.open), takes(box.dated)) == (False, True)


def test_the_staple_is_served(start_daemon, cleanup, root):
    responder, issuer = cleanup(Responder()), root.intermediate()
    url = responder.serve(None)
    leaf = issuer.leaf(extensions=pointing(ocsp=url))
    responder.put(url, lambda _: ocsp_response(leaf, issuer))
    stream = Stream(root, leaf)
    start_daemon(serving(stream, trust=FETCHING))
    command = ["openssl", "s_client", "-status", "-connect", f"127.0.0.1:{stream.port}"]
    wait_for(lambda: b"Cert Status: good" in run(*command, check=False).stdout, "the staple")


def test_access_lists_see_ipv4_clients_of_a_dual_stack_listener(box):
    sources = ["127.0.0.2", "127.0.0.9", "127.0.1.1"]
    assert [box.listed.get(method="HEAD", source=source).status for source in sources] == [200, 403, 403]


def test_a_client_certificate_can_be_required(box, root, tmp_path):
    clients = [root.client(), None, Identity.root(tmp_path, "Stranger").client()]
    assert [box.staff.get(method="HEAD", client=client).status for client in clients] == [200, 400, 400]


def test_nothing_outside_the_folder_is_published(box):
    state = box.daemon.state
    (state / "content/private").mkdir()
    (state / "content/private/note").write_text("private")
    (box.films / ".hidden").write_text("hidden")
    # nginx may read all three, so only its refusal to follow a link keeps them in.
    (box.films / "key").symlink_to("../../streaming/films/certificate-0.pem")
    (box.films / "held").symlink_to("/proc/self/fd/4")
    (box.films / "beside").symlink_to("../private")
    paths = [
        "/key",
        "/held/certificate-0.pem",
        "/beside/note",
        "/../private/note",
        "/%2e%2e/private/note",
        "/.hidden",
        "/",
    ]
    assert {path: status for path in paths if (status := box.open.get(path).status) not in (400, 403, 404)} == {}


def test_a_root_cannot_lead_to_the_keys(start_daemon, root, identity):
    stream = Stream(root, identity, root="link")
    daemon = start_daemon(serving(stream))
    (daemon.state / "content/link").symlink_to("/proc/self/fd/4")
    assert stream.get("/certificate-0.pem").status in (403, 404)
    for name in ["..", "../streaming/films", str(daemon.state), 'films"; root /; #', "$host"]:
        daemon.configure({"virtual_servers": [stream.settings | {"root": name}]})
        assert "root" in daemon.control("reload", check=False)["error"]


def test_nginx_has_no_privilege(box):
    box.open.get(method="HEAD")
    wait_for(lambda: len(masters(box.daemon)) == 4, "an nginx for each server")
    for status in masters(box.daemon):
        assert set(status["Uid"].split() + status["Gid"].split()) == {str(STREAM_USER)}
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")


def test_changes_drop_no_download(start_daemon, root, identity):
    first, second = Stream(root, identity), Stream(root, identity, "second")
    daemon = start_daemon()
    publish(daemon)
    daemon.reload(serving(first))
    downloads = [first.begin_download()]
    first.settings["hsts_seconds"] = 5
    daemon.reload(serving(first, second))
    wait_for(lambda: first.get(method="HEAD").headers["Strict-Transport-Security"] == "max-age=5", "the new setting")
    downloads.append(first.begin_download())
    daemon.reload(serving(second))
    wait_for(lambda: is_refused(first), "the listener to close")
    assert [download.read() == FILM for download in downloads] == [True, True]
    wait_for(lambda: os.listdir(daemon.state / "streaming") == ["second"], "the keys to be removed")

    daemon.reload({"timeouts": {"drain_seconds": 30}})
    last = second.begin_download()
    daemon.process.terminate()
    wait_for(lambda: is_refused(second), "the drain")
    assert last.read() == FILM
    assert daemon.process.wait(DEADLINE) == 0


def test_nginx_is_restarted_and_never_outlives_the_daemon(start_daemon, root, identity):
    stream = Stream(root, identity)
    daemon = start_daemon(serving(stream))
    publish(daemon)
    stream.get(method="HEAD")
    [master] = masters(daemon)
    os.kill(int(master["Pid"]), signal.SIGKILL)
    daemon.wait_output("streaming_down")
    assert stream.get().body == FILM
    wait_for(lambda: daemon.control("balancer")["virtual_servers"][0]["state"] == "up", "the state")
    daemon.process.kill()
    wait_for(lambda: is_refused(stream), "every worker of both masters to end")


def test_an_origin_is_cached_in_slices(start_daemon, cleanup, root, identity):
    origin, stream = cleanup(WebOrigin("one")), Stream(root, identity, host="[::]", pool="web")
    start_daemon(serving(stream, pools=[{"name": "web", "backends": [{"address": origin.address}]}]))
    part = stream.get(headers={"Range": "bytes=9000000-9000009", "X-Forwarded-For": "192.0.2.1"}, source="127.0.0.7")
    assert (part.status, part.body, part.headers["X-Cache"]) == (206, FILM[9_000_000:9_000_010], "MISS")
    assert [request["X-Forwarded-For"] for request in origin.requests] == ["127.0.0.7"]
    assert [stream.get().body == FILM for _ in range(2)] == [True, True]
    assert len(origin.requests) == 3

    personal = [{"Authorization": "Bearer x"}, {"Cookie": "session=x"}]
    caching = [stream.get("/page", headers).headers["X-Cache"] for headers in [*personal, {}, {}]]
    assert caching == ["BYPASS", "BYPASS", "MISS", "HIT"]


def test_the_origin_is_chosen_by_the_health_checks(start_daemon, cleanup, root, identity):
    usual, spare, stream = cleanup(WebOrigin("usual")), cleanup(WebOrigin("spare")), Stream(root, identity, pool="web")
    backends = [{"address": usual.address}, {"address": spare.address, "emergency": True}]
    health = {"kind": "http", "path": "/health", "interval_millis": 100}
    start_daemon(serving(stream, pools=[{"name": "web", "method": "hash", "backends": backends, "health": health}]))
    assert {stream.get("/live").body for _ in range(4)} == {b"usual"}
    stream.get("/page")
    usual.is_healthy = False
    wait_for(lambda: stream.get("/live").body == b"spare", "the emergency backend")
    spare.is_healthy = False
    wait_for(lambda: stream.get("/live").status == 502, "no backend to be left")
    assert stream.get("/page").body == b"usual"
    usual.is_healthy = True
    wait_for(lambda: stream.get("/live").body == b"usual", "the recovery")


def test_a_tls_origin_is_verified_and_another_is_tried(start_daemon, cleanup, root, identity):
    good, wrong = cleanup(WebOrigin("good", identity)), cleanup(WebOrigin("wrong", root.leaf("wrong.test")))
    stream = Stream(root, identity, pool="web")
    backends = [{"address": origin.address} for origin in (wrong, good)]
    start_daemon(serving(stream, pools=[{"name": "web", "tls": True, "tls_name": NAME, "backends": backends}]))
    assert {stream.get("/live").body for _ in range(4)} == {b"good"}
    assert wrong.requests == []


def test_settings_that_cannot_be_written_leave_the_earlier_ones(start_daemon, root, identity):
    stream = Stream(root, identity)
    daemon = start_daemon(serving(stream))
    publish(daemon)
    stream.get(method="HEAD")
    # A folder in the way stands in for a full disk.
    obstacle = daemon.state / "streaming/films/.nginx.conf.new"
    obstacle.mkdir()
    stream.settings["hsts_seconds"] = 5
    daemon.reload(serving(stream))
    daemon.wait_output("streaming_down")
    assert daemon.control("balancer")["virtual_servers"][0]["state"] == "degraded"
    assert stream.get(method="HEAD").headers["Strict-Transport-Security"] == "max-age=31536000"
    obstacle.rmdir()
    daemon.reload()
    wait_for(lambda: stream.get(method="HEAD").headers["Strict-Transport-Security"] == "max-age=5", "the new setting")
