"""Real Chromium, and steps in the explorer."""

import shutil
from importlib.util import find_spec

import pytest

from tests.support.require import require

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Keeps the text of the map's last frame where a test can read it.
RECORD_CANVAS = """
  const canvas = CanvasRenderingContext2D.prototype, { clearRect, fillText } = canvas;
  canvas.clearRect = function (...all) { window.drawn = []; clearRect.apply(this, all); };
  canvas.fillText = function (...all) { window.drawn.push(all); fillText.apply(this, all); };
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    require(chromium and find_spec("playwright"), "needs Playwright, and chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """`visit(client)` opens that server's explorer. Script errors and requests to elsewhere fail the test."""
    context = browser.new_context(
        reduced_motion="reduce", viewport={"width": 1280, "height": 720}, has_touch=True
    )
    context.add_init_script(RECORD_CANVAS)
    faults = []

    def visit(client):
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("request", lambda r: r.url.startswith(str(client.base_url)) or faults.append(r.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.goto(str(client.base_url))
        return page

    yield visit
    context.close()
    assert faults == []


def shows(page, selector, text):
    page.locator(selector).filter(has_text=text, visible=True).first.wait_for()


def drawn(page):
    """The text on the map once it is still, each with its place."""
    page.wait_for_selector("#map[aria-busy=false]")
    return {text: (x, y) for text, x, y in page.evaluate("window.drawn")}


def submit(page, query, button="Search", mode=None):
    page.wait_for_selector("#map[aria-busy=false]")
    if mode:
        page.select_option("#mode", mode)
    page.fill("#query", query)
    page.get_by_role("button", name=button, exact=True).click()
