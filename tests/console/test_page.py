"""The console in Chromium."""

import json

import pytest
from playwright.async_api import expect

from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import load_models
from tests.gateway.test_access import BLOCK_ALL
from tests.support import tiny
from tests.support.browser import page_in_browser
from tests.support.live import config_file, saying, serving

pytestmark = pytest.mark.anyio

HOSTILE = "</td><img src=x onerror=alert(1)><script>alert(2)</script>\"'&amp;{{1}}"


async def test_an_operator_can_do_everything_and_hostile_text_stays_text(tiny_model, tmp_path):
    bundle = tiny.save_bundle(tmp_path / "bundle", tiny_model, response=BLOCK_ALL)
    config = config_file(
        tmp_path, admin_keys=["root"], tenants={"default": {"capture": True, "mode": "shadow"}}
    )
    async with (
        load_models(Settings(), bundle, "float32", live=True) as models,
        serving(saying(models, content=HOSTILE), tmp_path, config=config) as live,
        page_in_browser() as page,
    ):
        requests, dialogs, errors = [], [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: dialogs.append(dialog.message) or dialog.accept())
        await page.goto(live.admin)
        for key in ("wrong", "root"):
            await page.get_by_label("Admin key").fill(key)
            await page.get_by_role("button", name="Sign in").click()
            await expect(page.get_by_role("alert")).to_be_visible(visible=key == "wrong")

        await live.create(HOSTILE, user=HOSTILE)
        await live.create("Hi", user="other")
        rows = page.locator("#rows tr")
        await expect(rows).to_have_count(2)
        await expect(page.locator("#rates")).to_contain_text("2 in all")
        await page.locator("#filters").get_by_label("Account").fill(HOSTILE)
        await expect(rows).to_have_count(1)
        await expect(rows).to_contain_text(HOSTILE)
        await rows.click()
        await expect(page.locator("#detail")).to_contain_text("would block by")
        await expect(page.locator("#detail circle.fused")).to_have_count(1)

        await page.get_by_role("link", name="Report").click()
        await expect(page.locator("#sections")).to_contain_text("Would have been blocked: 2 of 2")

        await page.get_by_role("link", name="Captures").click()
        hostile = page.locator("article").last
        await expect(hostile.locator(".text")).to_have_text([HOSTILE, HOSTILE])
        await (wrong := hostile.get_by_role("button", name="wrong")).click()
        await expect(wrong).to_have_attribute("aria-pressed", "true")
        async with page.expect_download() as download:
            await page.get_by_role("button", name="Export").click()
        row = json.loads((await (await download.value).path()).read_text())
        assert (row["messages"][0]["content"], row["label"]) == (HOSTILE, "safe")
        await page.locator("#tenant").fill("default")
        await page.locator("#forget input").fill("other")
        await page.get_by_role("button", name="Delete").click()
        await expect(page.locator("output")).to_have_text("Deleted 1.")
        await expect(page.locator("article")).to_have_count(0)

        await page.get_by_role("link", name="Try").click()
        await page.get_by_label("Prompt").fill("Hi")
        await page.get_by_role("button", name="Send").click()
        await expect(page.locator("#outcome .text")).to_have_text(HOSTILE)
        await expect(page.locator("#outcome svg")).to_be_visible()
        assert await page.locator("main img, main script").count() == 0
    assert (dialogs, errors) == (["Delete every capture of other in default?"], [])
    assert all(url.removeprefix("blob:").startswith(live.admin) for url in requests)
