"""`tls.kernel` on whatever kernel runs the tests. `tests/image` proves it on one that has TLS."""

import random
from pathlib import Path

from lab.client import connect_tls
from lab.process import wait_for


def test_flows_are_intact_and_the_status_names_the_path_that_they_took(start_daemon, tls_origin):
    daemon, origin = start_daemon(), tls_origin(version="1.3")
    status = daemon.control("status")["kernel_tls"]
    assert (status["engine"], status["streaming"]) == ("off", "off")

    daemon.reload({"tls": {"kernel": True}})
    client = connect_tls(daemon, origin)
    assert client.echoes() and client.echoes(random.Random(1).randbytes(50_000))
    client.finish()
    assert (client.ending, client.event().reason) == ("close_notify", "completed")

    has_tls = Path("/proc/net/tls_stat").exists()
    counter, path = ("kernel_tls_sessions", "kernel") if has_tls else ("kernel_tls_fallbacks", "user_space")
    wait_for(lambda: daemon.counter(counter) == 4, "both directions of both legs to be counted")
    wait_for(lambda: daemon.control("status")["kernel_tls"]["engine"] == path, f"the path to be {path}")
    assert daemon.control("status")["kernel_tls"]["available"] == has_tls
