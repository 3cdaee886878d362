"""Each file is a story: its tests run in order on one guest, and the first to fail ends it."""

import json
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lab")

from lab.guest import Guest  # noqa: E402
from lab.guest_traffic import Traffic  # noqa: E402

RELEASES = ("good.mfw", "no-boot.mfw", "broken.mfw", "signing.key")
FAILED_STEP = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--image", type=Path, help="the raw disk image to test")
    parser.addoption("--releases", type=Path, help=f"a folder with {', '.join(RELEASES)}, which the image trusts")


def pytest_configure(config):
    image, releases = config.getoption("image"), config.getoption("releases")
    if not (image and releases):
        raise pytest.UsageError("the image tests need --image and --releases; `make test-image` builds both")
    for path in (image, *(releases / name for name in RELEASES)):
        if not path.is_file():
            raise pytest.UsageError(f"{path} is missing")


@pytest.fixture(scope="session")
def releases(pytestconfig):
    return pytestconfig.getoption("releases")


@pytest.fixture(scope="module")
def guest(request, pytestconfig, tmp_path_factory):
    """Still switched off. Its disk is larger than the image by the story's `EXTRA_BYTES`."""
    with Guest(tmp_path_factory.mktemp("guest"), pytestconfig.getoption("image"), request.module.EXTRA_BYTES) as guest:
        yield guest


@pytest.fixture(scope="module", autouse=True)
def traffic(guest):
    with Traffic(guest) as traffic:
        yield traffic


class Notes:
    """What one test leaves for a later one, also of the other story."""

    def __init__(self, folder):
        self._folder = folder

    def __setitem__(self, name, value):
        draft = self._folder / f"{name}.draft"
        draft.write_text(json.dumps(value))
        draft.rename(self._folder / name)

    def __getitem__(self, name):
        assert (self._folder / name).exists(), f"no earlier test has noted {name!r}"
        return json.loads((self._folder / name).read_text())


@pytest.fixture(scope="session")
def notes(pytestconfig, tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    return Notes(own.parent if hasattr(pytestconfig, "workerinput") else own)


def pytest_runtest_setup(item):
    if step := item.parent.stash.get(FAILED_STEP, None):
        pytest.fail(f"the story ended at {step}", pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and FAILED_STEP not in item.parent.stash:
        item.parent.stash[FAILED_STEP] = item.name
        if guest := item.funcargs.get("guest"):
            report.sections.append((f"the serial console, whole in {guest.folder}", guest.console()[-20_000:]))
    return report
