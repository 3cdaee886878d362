"""The default profile, as testssl.sh judges it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.balancer import Backend
from lab.daemon import NAME
from lab.process import free_port, run, wait_for
from lab.responder import FETCHING, Responder, ocsp_response, pointing
from lab.terminating import Sites, files

# Protocols, cipher categories, forward secrecy, preference, certificate, headers and vulnerabilities. That is every
# check of a default run but the client simulation and the list of single ciphers, which judge nothing.
CHECKS = ("-p", "-s", "-f", "-P", "-S", "-h", "-U")
# Warnings about the scanner: its OpenSSL has no GOST engine, and its client may quit before a TLS 1.3 ticket comes.
OWN_TROUBLES = {("engine_problem", "WARN"), ("sessionresumption_ticket", "WARN")}
# Termination leaves HTTP alone, so there the headers are the backend's.
HEADERS = "add_header Strict-Transport-Security max-age=31536000; add_header X-Content-Type-Options nosniff;"


def is_stapled(port, root):
    target = ["-connect", f"127.0.0.1:{port}", "-servername", NAME, "-CAfile", root.cert_file]
    return b"Cert Status: good" in run("openssl", "s_client", *target, "-status", check=False).stdout


def scan(port, root, folder):
    wait_for(lambda: is_stapled(port, root), "a staple")
    report = folder / f"testssl-{port}.json"
    options = ["--quiet", "--warnings", "batch", "--nodns", "none", "--ip", "127.0.0.1", "--add-ca", root.cert_file]
    run("testssl", *options, "--jsonfile", report, *CHECKS, f"{NAME}:{port}", check=False, timeout=540)
    return json.loads(report.read_text())


@pytest.mark.timeout(600)
def test_testssl_finds_nothing_above_informational_and_sees_the_staple(root, cleanup, start_daemon, tmp_path):
    responder, issuer = cleanup(Responder()), root.intermediate()
    url = responder.serve(lambda _: ocsp_response(leaf, issuer))
    leaf = issuer.leaf(extensions=pointing(ocsp=url))
    backend = cleanup(Backend(tmp_path / "backend", "web", directives=HEADERS))
    sites = Sites(root, leaf).add("web", [backend])
    config, port = sites.config() | {"trust": FETCHING}, free_port()
    stream = {"name": "films", "kind": "stream", "listen": f"127.0.0.1:{port}", "root": "films"}
    config["virtual_servers"].append(stream | {"certificates": [files(leaf)]})
    content = start_daemon(config).state / "content/films"
    content.mkdir(exist_ok=True)
    (content / "index.html").write_text("<p>Films</p>")

    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda port: scan(port, root, tmp_path), [sites.ports["web"], port]))
    for findings in reports:
        grades = {(each["id"], each["severity"]) for each in findings}
        assert {grade for grade in grades if grade[1] not in ("OK", "INFO")} <= OWN_TROUBLES
        assert ("OCSP_stapling", "OK") in grades
        assert ("RC4", "OK") in grades, "the scan did not reach its last check"
