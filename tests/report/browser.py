"""The machine's own Chromium, for the tests, the benchmark and the screenshot."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
MISSING = f"This needs a browser, and none of {', '.join(_NAMES)} is on the PATH."


@contextmanager
def chromium():
    if not CHROMIUM:
        raise RuntimeError(MISSING)
    # Playwright itself turns off sync, updates and the rest of Chromium's background traffic.
    options = {"executable_path": CHROMIUM, "args": ["--disable-gpu", "--disable-quic"]}
    with sync_playwright() as playwright, closing(playwright.chromium.launch(**options)) as browser:
        yield browser
