"""The console in a browser: with a key, behind a proxy with a path prefix, and on a phone."""

import re
import shutil

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.proxy import nginx
from tests.support import ENDLESS, XOR, Server, as_csv, customers, unique_name, workbook

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no Chromium on PATH")
    expect.set_options(timeout=40_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    keyed = Server(tmp_path_factory.mktemp("console"), api_key="admin").start()
    try:
        with nginx(tmp_path_factory.mktemp("nginx"), keyed) as keyed.public:
            yield keyed
    finally:
        keyed.kill()


@pytest.fixture
def visitor(browser):
    opened, faults = browser.new_page(viewport=PHONE), []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    yield opened
    opened.close()
    assert not faults


@pytest.fixture
def page(visitor, site):
    visitor.request.post(f"{site.public}/console/sign-in", form={"key": "admin"})
    return visitor


def assert_fits(page):
    """Nothing that matters is off the screen, even in a box that scrolls."""
    parts = page.locator("button, select, input, h1, p, table:not(.confusion)")
    rights = parts.evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")
    assert max(rights) <= PHONE["width"]


def choose(page, content, name="rows.csv"):
    buffer = content.encode() if isinstance(content, str) else content
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": buffer}
    page.locator("[type=file]").set_input_files(file)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_the_empty_state_to_rules(visitor, start):
    page = visitor
    page.goto(start().url)
    press(page, "Train the example")
    expect(page.locator("#rules")).to_contain_text("Gentoo")
    expect(page.locator("#network")).to_contain_text("bill_length_mm")
    expect(page.locator("#derivation")).to_contain_text("cluster")
    page.get_by_text("As SQL").click()
    press(page, "Copy for MySQL")
    expect(page.locator("#sql2")).to_have_value(re.compile("CASE"))
    assert_fits(page)


def test_signing_in_and_out(visitor, site):
    page, link = visitor, f"{site.public}/console/train?model=deep"
    page.goto(link)
    for key in ("wrong", "admin"):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text("not this" if key == "wrong" else "Train a model")).to_be_visible()
    assert page.url == link
    (cookie,) = page.context.cookies()
    old = {"cookies": {cookie["name"]: cookie["value"]}}
    assert requests.get(f"{site.public}/models", **old).status_code == 401
    foreign = {"Origin": "http://127.0.0.1:1"}
    assert (
        requests.post(f"{site.public}/console/example", headers=foreign, **old).status_code == 403
    )
    assert requests.post(f"{site.public}/console/sign-out", allow_redirects=False, **old).ok
    assert requests.get(link, **old).status_code == 401
    choose(page, "a,b\n1,2\n")
    expect(page.get_by_label("API key")).to_be_visible()
    away = requests.post(
        f"{site.public}/console/sign-in",
        {"key": "admin", "next": "//example.org"},
        allow_redirects=False,
    )
    assert away.headers["Location"] == "/ml/"


def test_a_failed_job_leads_to_its_control_and_blank_names_stay_apart(page, site):
    rows = [
        {HOSTILE: one["age"], "套餐": one["plan"], '"has\nleft"': one["label"]}
        for one in customers(100)
    ]
    rows[5][HOSTILE], stem = "unknown", unique_name()
    for expected in (stem, f"{stem}-2"):
        page.goto(f"{site.public}/console/train")
        choose(page, as_csv(rows), f"{stem}.csv")
        page.get_by_role("button", name="Make has left the target").click()
        expect(page.locator("#preview .tag")).to_be_visible()
        expect(page.locator("#preview")).to_contain_text("Line 8")
        assert_fits(page)
        if expected == stem:
            page.get_by_label("Model name").fill("a b")
            press(page, "Train")
            page.get_by_role("link", name="Change model").click()
            expect(page.get_by_label("Model name")).to_be_focused()
            page.get_by_label("Model name").fill("")
            press(page, "Train")
            page.locator("#job").get_by_role("link", name="Change fields").click()
            expect(page.get_by_label(f"Kind of {HOSTILE}")).to_be_focused()
        page.get_by_label(f"Kind of {HOSTILE}").select_option("ignored")
        page.get_by_role("button", name="Train", exact=True).dblclick()
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"{expected} version 1")
        assert len(site.get(f"/models/{expected}").json()["versions"]) == 1
    assert page.locator("img").count() == 0


def test_a_preview_is_of_the_whole_of_the_last_file(page, site):
    page.goto(f"{site.public}/console/train")
    lines = (f'"two\nlines",{"ab"[at // 30_000]}\r' for at in range(60_000))
    large = ("note,half\r" + "".join(lines)).encode("utf-16")
    choose(page, large)
    expect(page.locator("#preview")).to_contain_text("60,000 records")
    expect(page.locator("#preview")).to_contain_text("a, b")
    choose(page, large, "again.csv")
    choose(page, workbook([["Cover"]], [["size", "kind"], [1, "x"], [2, "y"]]), "book.xlsx")
    expect(page.locator("#preview")).to_contain_text("2 records on the sheet Sheet1")


def test_promoting_a_held_back_version_asks_first(page, site):
    model = site.train(customers())["model"]
    for rows in (100, 120):
        site.train(customers(rows), model=model)
    page.goto(f"{site.public}/console/models/{model}")
    press(page, "Compare")
    expect(page.get_by_text("could hurt callers")).to_have_count(2)
    assert_fits(page)
    press(page, "Promote version 3")
    expect(page.get_by_text("under half")).to_be_visible()
    assert site.get(f"/models/{model}").json()["aliases"] == {"live": 1}
    press(page, "Make it live anyway")
    expect(page.get_by_role("button", name="Promote version 2")).to_be_visible()
    expect(page.get_by_role("button", name="Roll back to version 1")).to_be_visible()
    assert_fits(page)
    page.get_by_role("link", name="Version 3").click()
    expect(page.locator("main")).not_to_contain_text("Held back")


def test_trying_records_and_files(page, site):
    records = [
        one | {"note": f"please {'refund' if one['label'] else 'renew'} order {at}"}
        for at, one in enumerate(customers())
    ]
    model = site.train(records, defaults={"plan": "free"}, fields={"note": "text"})["model"]
    page.goto(f"{site.public}/console/models/{model}/versions/1")
    for name in ("age", "spend"):
        page.get_by_label(name, exact=True).fill("many")
    press(page, "Predict")
    expect(page.locator("small.failed")).to_have_count(2)
    for name, text in (("age", "20"), ("spend", ""), ("note", "please refund order")):
        page.get_by_label(name, exact=True).fill(text)
    press(page, "Predict")
    expect(page.locator("#answer")).to_contain_text('Left blank: spend, plan (taken as "free")')
    expect(page.locator("#answer")).to_contain_text("refund")
    assert_fits(page)
    page.get_by_role("link", name="Models").click()
    page.go_back()
    expect(page.locator(".answer")).to_have_text("label: true")
    page.get_by_text("Or paste a record").click()
    page.get_by_label("A record as JSON").fill(
        '{"age": 70, "plan": "pro", "note": "please renew order"}'
    )
    press(page, "Use this record")
    expect(page.locator(".answer")).to_have_text("label: false")

    choose(page, as_csv([one | {"age": one["age"] + 40} for one in records]))
    with page.expect_download() as download:
        press(page, "Download the answers")
    assert download.value.path().read_text().startswith("age,plan,spend,input_label,note,label,")
    press(page, "Check accuracy and drift")
    expect(page.locator("#checked")).to_contain_text("age drifted")


def test_labelling_the_least_sure_and_retraining(page, site):
    names = [f"a very long class name {at}" for at in range(14)]
    records = [{"x": at % 14 + at % 5 / 3, "label": names[at % 14]} for at in range(280)]
    model = site.train(records, remember=True)["model"]
    site.predict(model, [{"x": 3.1}, {"x": 7.2}])
    page.goto(f"{site.public}/console/models/{model}")
    expect(page.locator("#performance")).to_contain_text("2 predictions, 0 outcomes")
    page.get_by_role("link", name="Label the least sure records").click()
    assert_fits(page)
    page.locator(".record button").first.click()
    expect(page.locator(".record")).to_have_count(1)
    press(page, "Retrain with these labels")
    expect(page.get_by_text("Trained on 281 rows")).to_be_visible()
    expect(page.get_by_text("Most often taken for")).to_be_visible()


def test_following_jobs_and_losing_the_server(visitor, start):
    page, server = visitor, start()
    job = server.submit(customers(), model="first", **ENDLESS)
    server.job(job, "running")
    page.goto(server.url)
    for _ in range(16):
        server.submit(XOR, **ENDLESS)
    expect(page.locator(".tag.queued")).to_have_count(15)
    expect(page.locator("tr", has_text="first")).to_contain_text("running")
    page.goto(f"{server.url}/console/jobs/{job}")
    expect(page.locator("#job circle").nth(1)).to_be_visible()
    server.kill()
    expect(page.locator("#offline")).to_be_visible()
    server.start()
    expect(page.locator("#offline")).to_be_hidden()
    page.get_by_role("button", name="Cancel").dispatch_event("click")
    expect(page.locator("#job")).to_contain_text("cancelled")


def test_the_api_page_trains_and_predicts_as_its_examples_say(page, site):
    page.set_viewport_size({"width": 1200, "height": 900})
    page.goto(f"{site.public}/docs")
    press(page, "Authorize")
    page.locator(".modal-ux input").fill("admin")
    page.get_by_label("Apply credentials").click()
    press(page, "Close")
    for operation, words in (
        ("jobs-train", '"promoted": true'),
        ("predictions-predict_records", '"label": true'),
    ):
        block = page.locator(f"#operations-{operation}")
        block.locator(".opblock-summary-control").click()
        for name in ("Try it out", "Execute"):
            block.get_by_role("button", name=name).click()
        expect(block.locator(".live-responses-table")).to_contain_text(words)
        assert "?" not in block.locator(".request-url pre").inner_text()
    assert site.get("/models/default").status_code == 404
