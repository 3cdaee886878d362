"""The built console in Chromium, against real stacks. A script error or a CSP violation fails the test."""

import contextlib
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from demo.origins import Origins
from demo.policy import commit_policy
from demo.traffic import Traffic
from lab.console import CHROMIUM_FLAGS, DIST, Console, FreshConsole, Tabs, launch_chromium
from lab.daemon import authority
from lab.process import DEADLINE, environment, wait_for
from lab.reports import DAEMONS
from lab.stack import Stack
from lab.wire import open_wire

expect.set_options(timeout=DEADLINE * 1000)


@pytest.fixture(scope="package")
def tabs():
    with sync_playwright() as playwright, contextlib.closing(launch_chromium(playwright)) as browser:
        yield Tabs(browser)


@pytest.fixture(scope="package")
def new_stack(tmp_path_factory, root):
    """`with new_stack(config) as stack:` runs one that serves the console."""
    assert (DIST / "index.html").exists(), "the console is not built: run `make console`"
    # A copy, which a build during the run does not change.
    webui = shutil.copytree(DIST, tmp_path_factory.mktemp("webui") / "dist")

    @contextlib.contextmanager
    def start(config=None, **options):
        options = {"roots": root.cert_file, "webui": webui} | options
        with Stack(tmp_path_factory.mktemp("console"), {"workers": 1} | (config or {}), **options) as stack:
            yield stack.wait_ready()

    return start


@pytest.fixture(scope="module")
def console_config():
    """The daemon's settings for `console`. A module may override it."""
    return {}


@pytest.fixture(scope="module")
def console(new_stack, tabs, console_config):
    """A box with an administrator, for this module to change as it likes."""
    with new_stack(console_config) as stack:
        console = Console(stack, tabs)
        console.api.get("/session").raise_for_status()
        yield console


@pytest.fixture(scope="package")
def shared_console(new_stack, tabs, tmp_path_factory):
    """One for all modules that do no harm. It has the demo's policy, and a flow of each kind."""
    with Origins(tmp_path_factory.mktemp("origins")) as origins, new_stack(origins.settings()) as stack:
        console = Console(stack, tabs)
        commit_policy(console.api)
        Traffic(origins, authority(stack.proxy), stack.ca).one_of_each()
        wait_for(lambda: console.api.get("/flows").json()["items"], "the flow log")
        yield console


@pytest.fixture
def fresh_console(request, new_stack, tabs):
    """A box that is not set up, for this test alone."""
    with new_stack() as stack:
        request.node.stash.setdefault(DAEMONS, []).append(stack)
        yield FreshConsole(stack, tabs)


@pytest.fixture
def wire():
    with open_wire() as wire, wire.inside("box"):
        yield wire


@pytest.fixture
def tabs_on_wire(wire, tabs, tmp_path):
    """A browser in the namespace of `wire` that has two ports."""
    chromium = tmp_path / "chromium"
    command = shlex.join(["nsenter", f"--net=/run/netns/{wire.namespace('box')}", shutil.which("chromium")])
    chromium.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    chromium.chmod(0o755)
    browser = tabs.browser.browser_type.launch(executable_path=chromium, args=CHROMIUM_FLAGS, env=environment())
    with contextlib.closing(browser):
        yield (inside := Tabs(browser))
        assert not inside.faults


@pytest.fixture
def box(new_stack, tabs_on_wire):
    """A box in that namespace."""
    with new_stack() as stack:
        yield Console(stack, tabs_on_wire)


@pytest.fixture(autouse=True)
def _faultless_pages(request, tabs):
    """Closes the pages that a test opened, and fails it for their faults."""
    for name in {"console", "shared_console", "appliance"} & set(request.fixturenames):
        request.node.stash.setdefault(DAEMONS, []).append(request.getfixturevalue(name).stack)
    earlier = set(tabs.browser.contexts)
    yield
    for context in set(tabs.browser.contexts) - earlier:
        context.close()
    faults, tabs.faults = tabs.faults, []
    assert not faults, "\n".join(faults)
