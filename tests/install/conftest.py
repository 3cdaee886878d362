from pathlib import Path

import pytest

from lab.debian_server import DebianServer


def pytest_addoption(parser):
    parser.addoption("--package", type=Path, help="the .deb to install")
    parser.addoption("--revision", default="HEAD", help="the commit that cargo and pip install")


@pytest.fixture(scope="module")
def blank_server(tmp_path_factory):
    with DebianServer(tmp_path_factory.mktemp("server")) as server:
        yield server
