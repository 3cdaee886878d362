"""Boxes with monitor ports. A test that uses `engine`, directly or not, runs on the socket and the packet engine."""

import pytest

from lab.network import FAMILIES
from lab.rack import ENGINES, Rack
from lab.reports import DAEMONS


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(params=FAMILIES, ids=str)
def family(request):
    return request.param


@pytest.fixture
def open_rack(request, cleanup, tmp_path_factory, root):
    """Makes a `Rack` for this test alone, on the engine that the test names. It has no daemon until `start`."""

    def make(engine="socket", **wiring):
        rack = cleanup(Rack(tmp_path_factory.mktemp("rack"), root.cert_file, engine, **wiring))
        rack.daemons = request.node.stash.setdefault(DAEMONS, [])
        return rack

    return make


@pytest.fixture
def rack(open_rack, engine):
    """The same on each engine in turn."""
    return open_rack(engine)


@pytest.fixture(scope="module")
def module_rack(tmp_path_factory, root, engine):
    """One for a module on each engine, for a fixture of the module's own to start."""
    with Rack(tmp_path_factory.mktemp("rack"), root.cert_file, engine) as rack:
        yield rack


@pytest.fixture(autouse=True)
def _report_shared_daemons(request):
    if "module_rack" in request.fixturenames:
        request.node.stash.setdefault(DAEMONS, []).extend(request.getfixturevalue("module_rack").daemons)
