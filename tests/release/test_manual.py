"""The manual pages, as a reader sees them, against what each command prints for --help."""

import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

from lab.process import REPOSITORY, run

PROGRAMS = Path(os.environ.get("MARGAYD", REPOSITORY / "target/debug/margayd")).parent
PROJECTS = [REPOSITORY / "src" / name for name in ("mgmt-api", "system")]
SCRIPTS = {
    name: entry.partition(":")[0]
    for project in PROJECTS
    for name, entry in tomllib.loads((project / "pyproject.toml").read_text())["project"]["scripts"].items()
}
COMPILED = ["margayd", "margay-ca", "margay-firmware"]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    out = tmp_path_factory.mktemp("man")
    run(sys.executable, REPOSITORY / "build/deb/manual.py", "--programs", PROGRAMS, "--version", "1.2.3", "--out", out)
    return {page.stem: page for page in out.glob("man?/*")}


def shown(page):
    return re.sub(".\b", "", run("mandoc", "-T", "utf8", "-O", "width=900", page).stdout.decode())


def help_of(name, *verbs):
    if name in COMPILED:
        return run(PROGRAMS / name, *verbs, "--help").stdout.decode()
    environment = {"PYTHONPATH": os.pathsep.join(map(str, PROJECTS)), "COLUMNS": "900"}
    program = f"from {SCRIPTS[name]} import main; main()"
    return run(sys.executable, "-c", program, *verbs, "--help", env=environment).stdout.decode()


def phrases(help):
    """The cells of its tables, but for clap's `help` verb and argparse's name for a choice of verbs."""
    rows = [row for row in help.partition("\n\n")[2].splitlines() if row.startswith("  ")]
    cells = {cell for row in rows if row.split()[:1] != ["help"] for cell in re.split(r" {2,}", row.strip())}
    return {cell for cell in cells if cell and not cell.startswith("{")}


def test_every_command_has_a_well_formed_page(pages):
    assert sorted(pages) == sorted([*COMPILED, *SCRIPTS])
    assert run("mandoc", "-T", "lint", "-W", "warning", *pages.values(), check=False).stdout == b""


@pytest.mark.parametrize(
    "command",
    [*COMPILED, *SCRIPTS, "margayd self-test", "margay-ca generate", "margay-system cluster", "margayctl rules add"],
)
def test_a_page_says_all_that_help_does(pages, command):
    name, *verbs = command.split()
    page, wanted = " ".join(shown(pages[name]).split()), phrases(help_of(name, *verbs))
    assert len(wanted) > 4
    assert {phrase for phrase in wanted if phrase not in page} == set()
