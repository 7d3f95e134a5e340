"""A headless Chromium that can reach nothing but loopback."""

import os
import shutil
from contextlib import ExitStack

import pytest

from nodeherd.runtime.ports import HOST

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
]


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if not program:
        pytest.skip("Chromium is not installed; install it, or set CHROMIUM to its path")
    # Imported late: `make test` collects this file too.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """`visit(url, width)` gives a page. Its last state is saved as a picture in `tmp_path`."""
    errors = []
    with ExitStack() as stack:

        def open_page(url, width=1280, **options):
            page = browser.new_page(viewport={"width": width, "height": 1000}, **options)
            stack.callback(page.close)
            stack.callback(page.screenshot, path=tmp_path / f"{width}.png", full_page=True)
            page.on("pageerror", errors.append)
            page.on("requestfailed", lambda request: _note_if_foreign(request.url, errors))
            page.goto(url)
            return page

        yield open_page
    assert errors == []


def _note_if_foreign(url, errors):
    if not url.startswith(f"http://{HOST}:"):
        errors.append(f"the page asked for {url}")
