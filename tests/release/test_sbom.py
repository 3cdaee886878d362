import json
import re
import sys
import sysconfig
from importlib.metadata import version

import pytest

from lab.process import REPOSITORY, run


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Of an image that had the tests' own libraries."""
    folder = tmp_path_factory.mktemp("sbom")
    (folder / "packages").write_text("libc6:amd64\t2.41-12+deb13u1\nzlib1g:amd64\t1:1.3.dfsg\n")
    flags = ("--libraries", sysconfig.get_path("purelib"), "--system", "debian", folder / "packages")
    run(sys.executable, REPOSITORY / "build/sbom.py", *flags, "--version", "1.2.3", "--out", folder / "sbom")
    return (folder / "sbom").read_text()


@pytest.fixture(scope="module")
def parts(text):
    return {part["purl"]: part for part in json.loads(text)["components"]}


def test_it_has_what_is_shipped_and_not_what_builds_it(parts):
    names = {purl.removeprefix("pkg:").partition("@")[0] for purl in parts}
    assert {"cargo/mio", "cargo/openssl-sys", "npm/svelte", "npm/uplot", "npm/%40floating-ui/dom"} <= names
    assert not {"cargo/proptest", "cargo/cc", "cargo/margayd", "npm/eslint", "npm/vite"} & names
    assert f"pkg:pypi/pydantic-core@{version('pydantic_core')}" in parts
    assert {"pkg:deb/debian/libc6@2.41-12%2Bdeb13u1", "pkg:deb/debian/zlib1g@1:1.3.dfsg"} <= parts.keys()


def test_its_openssl_is_the_one_in_the_daemon(parts):
    (release,) = (part["version"] for purl, part in parts.items() if purl.startswith("pkg:generic/openssl@"))
    assert f"OpenSSL {release} ".encode() in (REPOSITORY / "target/debug/margayd").read_bytes()


def test_it_shows_what_wheels_have_compiled_in(parts):
    assert "openssl" in {
        inner["name"] for inner in parts[f"pkg:pypi/cryptography@{version('cryptography')}"]["components"]
    }


def test_crates_and_npm_packages_have_their_hash_and_licence(parts):
    locked = [part for purl, part in parts.items() if purl.startswith(("pkg:cargo/", "pkg:npm/"))]
    assert [part["purl"] for part in locked if "hashes" not in part] == []
    licences = {part["name"]: part.get("licenses") for part in locked}
    assert licences["svelte"] == [{"expression": "MIT"}] and licences["openssl"] == [{"expression": "Apache-2.0"}]


def test_it_names_no_host_and_no_path(text):
    assert re.findall(r'://|"/|file:|_url=', text) == []
