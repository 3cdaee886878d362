"""Fixtures for every area. Each stops what it started, and a failed test shows its daemons' output."""

import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("lab")

from lab.engines import new_box, new_daemon  # noqa: E402
from lab.fetchers import go_program  # noqa: E402
from lab.nginx import Nginx  # noqa: E402
from lab.origin import Origin, echo, server_context  # noqa: E402
from lab.pair import Pair  # noqa: E402
from lab.pki import Identity  # noqa: E402
from lab.reports import DAEMONS  # noqa: E402

pytest_plugins = ["lab.engines"]
# `make test-image` and `make test-install` run these.
collect_ignore = ["image", "install"]


def pytest_sessionstart(session):
    """Go's first build outlasts the deadline of a connection that waits for it, so its cache is filled here."""
    if getattr(session.config.option, "numprocesses", None):
        go_program("peer")


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """The root that test daemons trust for origins."""
    return Identity.root(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="session")
def identity(root):
    """A good certificate for origin.test, 127.0.0.1 and ::1."""
    return root.leaf()


@pytest.fixture
def cleanup():
    """`cleanup(thing)` returns the thing, and closes or stops it after the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def start_daemon(request, cleanup, tmp_path, root):
    """Starts a daemon for this test alone. The arguments are those of `Daemon`."""
    numbers = itertools.count()

    def start(config=None, flags=(), *, ready=True, **options):
        options.setdefault("roots", root.cert_file)
        daemon = cleanup(new_daemon(tmp_path / f"daemon{next(numbers)}", config, flags, **options))
        request.node.stash.setdefault(DAEMONS, []).append(daemon)
        return daemon.wait_ready() if ready else daemon

    return start


@pytest.fixture(scope="session")
def _shared_daemons(tmp_path_factory, root):
    running = {}
    with contextlib.ExitStack() as stack:

        def get(config, flags):
            key = repr((config, flags))
            if key not in running:
                daemon = new_daemon(tmp_path_factory.mktemp("daemon"), config, flags, roots=root.cert_file)
                running[key] = stack.enter_context(daemon)
            return running[key].wait_ready()

        yield get


@pytest.fixture
def shared_daemon(request, _shared_daemons):
    """Gives the daemon that all tests with these settings share. Do not reload, stop or overload it."""

    def get(config=None, flags=()):
        daemon = _shared_daemons(config, flags)
        request.node.stash.setdefault(DAEMONS, []).append(daemon)
        return daemon

    return get


@pytest.fixture
def daemon(shared_daemon):
    """The shared daemon with default settings."""
    return shared_daemon()


@pytest.fixture
def plain_origin(cleanup):
    return lambda script=echo, **options: cleanup(Origin(script, **options))


@pytest.fixture
def tls_origin(cleanup, identity):
    """Starts a TLS origin, by default a good one that echoes. `options` are those of `server_context`."""

    def start(script=echo, identity=identity, host="127.0.0.1", **options):
        return cleanup(Origin(script, server_context(identity, **options), host))

    return start


@pytest.fixture
def open_pair(cleanup, root, identity):
    return lambda daemon, kind: cleanup(Pair(daemon, root, identity, kind))


@pytest.fixture
def start_box(request, cleanup, tmp_path_factory, root):
    """Starts a daemon in network namespaces for this test alone. The arguments are those of `Box`."""

    def start(config=None, listings=()):
        box = cleanup(new_box(tmp_path_factory.mktemp("box"), root.cert_file, config, listings))
        request.node.stash.setdefault(DAEMONS, []).append(box.daemon)
        return box

    return start


@pytest.fixture(scope="session")
def nginx(tmp_path_factory, root):
    with Nginx(tmp_path_factory.mktemp("nginx"), root.intermediate().leaf(key="rsa2048")) as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for daemon in item.stash.get(DAEMONS, []):
            report.sections.append((f"margayd in {daemon.folder}", daemon.report()))
    return report
