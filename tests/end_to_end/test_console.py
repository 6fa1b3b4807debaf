import shutil

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.support import XOR, as_csv, customers

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no Chromium on PATH")
    expect.set_options(timeout=40_000)
    faults = []
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=chromium).new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on(
            "console",
            lambda message: "Content Security" in message.text and faults.append(message.text),
        )
        yield opened
    assert not faults


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")


def test_from_the_empty_state_to_a_rollback(page, start):
    server = start(api_key="admin")
    page.goto(server.url)
    for key in ("wrong", "admin"):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(
            page.get_by_text("not this server's" if key == "wrong" else "No models yet")
        ).to_be_visible()
    page.get_by_role("button", name="Train the example").click()
    expect(page.locator("#rules")).to_contain_text("Gentoo")
    expect(page.locator("#network")).to_contain_text("bill_length_mm")
    assert fits_a_phone(page)

    text = as_csv(
        [
            {HOSTILE: one["age"], "套餐": one["plan"], "left": HOSTILE if one["label"] else "no"}
            for one in customers()
        ]
    )
    for _ in range(2):
        page.get_by_role("link", name="Train", exact=True).click()
        page.locator("[type=file]").set_input_files(
            {"name": "rows.csv", "mimeType": "text/csv", "buffer": text.encode()}
        )
        expect(page.locator("#preview")).to_contain_text("categorical")
        page.get_by_role("button", name="Make left the target").click()
        page.get_by_label("Model name").fill("churn")
        assert fits_a_phone(page)
        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_role("heading", name="Confusion")).to_be_visible()
    page.get_by_label(HOSTILE).fill("20")
    page.get_by_label("套餐").fill("free")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text(f"left: {HOSTILE}")
    assert page.locator("img").count() == 0

    page.get_by_role("link", name="churn").click()
    page.get_by_role("button", name="Compare").click()
    assert fits_a_phone(page)
    page.get_by_role("button", name="Roll back to version 1").click()
    expect(page.get_by_role("button", name="Promote version 2")).to_be_visible()
    assert server.get("/models/churn").json()["aliases"] == {"live": 1}
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_watching_the_loss_and_cancelling(page, server):
    job = server.submit(customers(), params={"epochs": 100_000})
    page.goto(f"{server.url}/console/jobs/{job}")
    expect(page.locator("#job circle").nth(1)).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#job")).to_contain_text("cancelled")


def test_a_session_works_only_from_the_consoles_own_pages(start):
    server = start(api_key="admin")
    model = server.train(XOR)["model"]
    with requests.Session() as browser:
        home = browser.post(f"{server.url}/console/sign-in", {"key": "admin"})
        assert "default-src 'none'" in home.headers["Content-Security-Policy"]
        assert "admin" not in str(browser.cookies)
        promote = f"{server.url}/console/models/{model}/promote"
        assert browser.post(promote, {"version": 1}, headers={"Origin": server.url}).ok
        assert (
            browser.post(
                promote, {"version": 1}, headers={"Origin": "http://127.0.0.1:1"}
            ).status_code
            == 403
        )
        assert browser.get(f"{server.url}/models").status_code == 401
