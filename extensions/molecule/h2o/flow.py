"""Open Flow in Chromium, log in and run a cell: flow.py URL SCREENSHOT TEXT..., with the password on standard input."""

import shutil
import sys

from playwright.sync_api import sync_playwright

url, screenshot, *expected = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
    credentials = {"username": "h2o", "password": input()}
    page = browser.new_page(
        http_credentials=credentials, ignore_https_errors=True, viewport={"width": 1400, "height": 900}
    )
    page.set_default_timeout(120_000)
    page.route(
        lambda request_url: not request_url.startswith(url), lambda route: route.abort()
    )  # Flow embeds outside widgets
    page.goto(url)
    page.get_by_text("importFiles").first.wait_for()
    page.get_by_text("Admin", exact=True).click()
    page.get_by_text("Cluster Status").first.click()
    for text in expected:
        page.get_by_text(text).first.scroll_into_view_if_needed()
    page.screenshot(path=screenshot)
