import shutil

import numpy as np
import pytest

HOSTILE = '=</script><img src=x onerror="document.title=1">$\\x{$ {{7*7}} & हिन्दी'
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture
def hostile():
    return HOSTILE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it logs, throws, fetches or gains a stray element."""
    tab = browser.new_page(offline=True, has_touch=True)
    tab.set_default_timeout(300_000)  # A busy machine is no failure.
    problems, requests = [], []
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("request", lambda request: requests.append(request.url))

    def open_page(path, *, width=1280, scheme="light"):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri())
        return tab

    yield open_page
    assert problems == []
    assert {url for url in requests if not url.startswith("data:")} == {tab.url.split("#")[0]}
    assert tab.locator("[onerror]").count() == 0
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (1280, 390):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    tab.close()
