"""What holds for every page. The pages are read from the route files, so a new one is covered."""

import contextlib
import re
import time
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from lab.console import WEBUI, answer_with_problem, axe_findings, sideways_scroll
from lab.process import DEADLINE

FIRST_PAGE_SCRIPT_BYTES = 200_000
# For a path with a parameter, a thing that the demo's policy has.
EXAMPLES = {"/lists/:name": "/lists/ads"}
# They need nothing from the API beyond the session.
WITHOUT_DATA = {"/setup"}
# Every role manages its own password and tokens there.
SELF_SERVICE = {"/access", "/account"}
WRITES = re.compile(
    r"^(Add|New|Create|Save|Delete|Remove|Commit|Discard|Roll back|Import|Upload|Bypass|Dismiss|Stop|Retire|Erase)\b"
)


@dataclass(frozen=True)
class Route:
    path: str
    title: str
    scope: str | None
    in_menu: bool
    is_public: bool

    @property
    def url(self):
        assert ":" not in self.path or self.path in EXAMPLES, f"add {self.path} to EXAMPLES"
        return EXAMPLES.get(self.path, self.path)


def read_routes():
    for file in sorted(WEBUI.glob("src/pages/*/route.ts")):
        entries = re.split(r"(?=\bpath: ')", file.read_text())[1:]
        assert entries, f"no route can be read from {file}"
        for entry in entries:
            said = dict(re.findall(r"\b(path|title|scope|access): '([^']*)'", entry))
            yield Route(said["path"], said["title"], said.get("scope"), "nav:" in entry, "access" in said)


ROUTES = list(read_routes())
every_page = pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.path)


class Watched:
    """A page with its requests."""

    def __init__(self, console, **options):
        self.page = console.open(None, **options)
        self.refused, self._waiting = [], set()
        self.page.on("request", lambda request: self._waiting.add(request))
        self.page.on("requestfailed", lambda request: self._waiting.discard(request))
        self.page.on("response", self._note)
        self.page.on("domcontentloaded", lambda _: self._waiting.clear())

    def _note(self, response):
        self._waiting.discard(response.request)
        if response.status in (403, 500):
            self.refused.append(f"{response.status} for {response.url}")

    def show(self, url, reload=False):
        """As a link would where it can, since loading the console and axe-core again is most of a test's cost."""
        self.refused.clear()
        if reload or self.page.url == "about:blank":
            self.page.goto(url)
        else:
            self.page.evaluate("url => { history.pushState(null, '', url); dispatchEvent(new Event('popstate')) }", url)
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()
        self.settle()

    def settle(self):
        give_up, calm = time.monotonic() + DEADLINE, 0
        while calm < 2:
            assert time.monotonic() < give_up, f"still loading: {self._waiting}"
            self.page.wait_for_timeout(50)
            calm = 0 if self._waiting or self.page.get_by_text("Loading", exact=True).count() else calm + 1

    def each_tab(self):
        """Shows each tab in turn, or just the page if it has none."""
        yield "the page"
        for tab in self.page.get_by_role("tab").all()[1:]:
            name = tab.inner_text()
            tab.click()
            self.settle()
            yield name

    def flaws(self, width, scheme):
        self.page.set_viewport_size({"width": width, "height": 900})
        self.page.emulate_media(color_scheme=scheme)
        self.settle()
        found = axe_findings(self.page)
        if (pixels := sideways_scroll(self.page)) > 0:
            found.append(f"it scrolls sideways by {pixels} pixels")
        return [f"at {width} {scheme}: {flaw}" for flaw in found]


@pytest.fixture(scope="module")
def view(shared_console):
    view = Watched(shared_console)
    with view.page.context:
        yield view


@pytest.fixture(scope="module")
def auditors_view(shared_console):
    view = Watched(shared_console, role="auditor")
    with view.page.context:
        yield view


@every_page
def test_a_page_is_accessible_and_fits(view, route):
    view.show(route.url)
    flaws = []
    for tab in view.each_tab():
        flaws += [f"{tab} {flaw}" for flaw in view.flaws(390, "light") + view.flaws(1440, "dark")]
    assert not flaws + view.refused, "\n".join(flaws + view.refused)


@every_page
def test_an_auditor_is_offered_nothing_that_would_be_refused(auditors_view, route):
    view = auditors_view
    view.show(route.url)
    flaws = view.flaws(1024, "light")
    if route.path not in SELF_SERVICE:
        for tab in view.each_tab():
            offered = view.page.get_by_role("button", name=WRITES, disabled=False).all_inner_texts()
            flaws += [f"{tab} offers {label!r}" for label in offered]
    assert not flaws + view.refused, "\n".join(flaws + view.refused)


def test_an_auditors_menu_has_just_what_the_role_may_read(auditors_view):
    auditors_view.show("/")
    page = auditors_view.page
    scopes = {None, "status:read", "config:read", "flows:read", "audit:read"}
    expect(menu_link(page, "/")).to_be_visible()
    shown = {route.path for route in ROUTES if menu_link(page, route.path).count()}
    assert shown == {route.path for route in ROUTES if route.in_menu and route.scope in scopes}


@pytest.mark.parametrize("route", [r for r in ROUTES if r.path not in WITHOUT_DATA], ids=lambda route: route.path)
def test_a_page_says_why_it_failed_and_can_try_again(view, route, cleanup):
    page, failing = view.page, True
    cleanup(contextlib.ExitStack()).callback(page.unroute_all)
    page.route(
        re.compile(r"/api/v1/(?!session$|setup$)"),
        lambda call: answer_with_problem(call, detail="The lab broke this.") if failing else call.continue_(),
    )
    view.show(route.url, reload=True)
    main = page.get_by_role("main")
    cause, retry = main.get_by_text("The lab broke this."), main.get_by_role("button", name="Try again")
    expect(cause.first).to_be_attached()
    expect(retry.first).to_be_visible()

    failing = False
    for _ in range(retry.count()):
        # At once or not at all: a part that polls may mend itself, and its button go.
        retry.evaluate_all("buttons => buttons[0]?.click()")
        view.settle()
    expect(cause).to_have_count(0)


def test_the_keyboard_reaches_every_page_of_the_menu(view):
    page = view.page
    page.set_viewport_size({"width": 1440, "height": 900})
    view.show("/reference")
    for route in (route for route in ROUTES if route.in_menu):
        tab_to(page, menu_link(page, route.path), "Shift+Tab")
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none", "no focus ring"
        page.keyboard.press("Enter")
        expect(page).to_have_title(re.compile(re.escape(route.title)))
        expect(page.locator("main:focus-within")).to_be_visible()


def test_the_first_page_needs_little_script(shared_console):
    view = Watched(shared_console)
    view.show("/")
    sizes = view.page.evaluate("""performance.getEntriesByType('resource')
        .filter(entry => entry.name.endsWith('.js')).map(entry => entry.encodedBodySize)""")
    print(f"{sum(sizes):,} bytes in {len(sizes)} scripts")
    assert sizes and all(sizes), "the browser did not measure them"
    assert sum(sizes) < FIRST_PAGE_SCRIPT_BYTES


def menu_link(page, path):
    return page.get_by_role("navigation").locator(f'a[href="{path}"]')


def tab_to(page, target, key="Tab"):
    element = target.element_handle()
    for _ in range(200):
        page.keyboard.press(key)
        if element.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"the keyboard does not reach {target}")
