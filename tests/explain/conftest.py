import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    """Opens a document, and fails if it logs anything, asks for anything else, or is wider than the screen."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    path = tmp_path_factory.mktemp("browser") / "page.html"

    @contextmanager
    def opened(document, width=1200, height=800):
        path.write_text(document, encoding="utf-8")
        page, noise, requests = context.new_page(), [], []
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert noise == []
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]
        page.close()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        context = browser.new_context(offline=True)
        context.set_default_timeout(60_000)  # the machine may be busy with other tests
        yield opened
