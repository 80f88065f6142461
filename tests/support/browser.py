"""A page in the Chromium that is on PATH."""

import contextlib
import shutil

from playwright.async_api import async_playwright, expect

expect.set_options(timeout=30_000)


@contextlib.asynccontextmanager
async def page_in_browser(**options):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "These tests need chromium on PATH."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        try:
            yield await browser.new_page(**options)
        finally:
            await browser.close()
