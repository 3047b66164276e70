"""The whole loop of search, click and re-index, in headless Chromium."""

import re

import pytest

from lsml_dask.storage import clicks
from lsml_dask.storage.store import Store
from tests.servers import program
from tests.support import index, kill_tree, name_of, picture, start

pytestmark = pytest.mark.external

HOSTILE = "<img src=x onerror=alert(1)> & #.png"


@pytest.fixture
def page(photos, store):
    from playwright.sync_api import sync_playwright

    picture(60).save(photos / HOSTILE)
    index(photos, store, method="contrastive,lsml")  # Teach asks at random, and auto may decline four answers
    server = start("serve", store, "--port", 0)
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        with sync_playwright() as playwright:
            page, faults = playwright.chromium.launch(executable_path=program("chromium")).new_page(), []
            page.on(
                "request", lambda request: request.url.startswith((url, "blob:", "data:")) or faults.append(request.url)
            )
            page.on("pageerror", lambda error: faults.append(error))
            page.on("dialog", lambda dialog: faults.append(dialog.message))
            page.goto(url)
            yield page
            assert not faults
    finally:
        kill_tree(server)


def saved(store):
    opened = Store.open(store)
    return clicks.standing(clicks.read_batches(opened, 1, clicks.count_batches(opened)))


def test_search_judge_undo_teach_and_reindex(page, store):
    from playwright.sync_api import expect

    summary = page.locator("#summary")
    page.get_by_alt_text(name_of(0)).click()
    expect(page.locator("#before .card")).to_have_count(20)
    first, second = (page.locator("#after .card").nth(place) for place in (0, 1))
    first.get_by_label("Similar", exact=True).click()
    crossed, others = second.get_attribute("data-id"), page.locator("#after figcaption").all_inner_texts()[2:]
    second.get_by_label("Not similar").click()
    expect(second).not_to_have_attribute("data-id", crossed)
    assert page.locator("#after figcaption").all_inner_texts()[2:] == others
    expect(summary).to_contain_text("2 judgements")
    expect(page.locator("#before .yes").first).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("u")
    expect(summary).to_contain_text("1 judgement")
    expect(second).to_have_attribute("data-id", crossed)
    assert saved(store) == {clicks.pair_of(name_of(0), first.get_attribute("data-id")): True}

    page.get_by_role("link", name="Teach").click()
    expect(page.locator(".question")).to_have_count(5)
    for key in ("y", "ArrowRight", "n", "y"):
        page.keyboard.press(key)
    expect(summary).to_contain_text("4 judgements")
    assert list(saved(store).values()) == [True, True, False, True]

    page.go_back()
    page.get_by_role("button", name="Re-index").click()
    expect(page.locator("#progress")).to_be_visible()
    expect(page.locator("#notice")).to_contain_text("3 similar pairs and 1 dissimilar pair", timeout=90_000)
    expect(summary).to_contain_text("generation 2 · method contrastive,lsml")
    expect(page.locator("#after img").first).to_have_attribute("src", re.compile("generation=2"))
    assert page.locator("#after figcaption").all_inner_texts() != page.locator("#before figcaption").all_inner_texts()


def test_uploads_odd_names_and_a_phone(page, photos, tmp_path):
    from playwright.sync_api import expect

    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_alt_text(HOSTILE).click()
    expect(page.locator("#query-name")).to_have_text(HOSTILE)
    page.locator("#query-picture img").evaluate("image => image.decode()")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    page.locator("#file").set_input_files(photos / name_of(5))
    expect(page.locator("#after figcaption").first).to_have_text(name_of(5))
    (tmp_path / "text.jpg").write_text("no")
    page.locator("#file").set_input_files(tmp_path / "text.jpg")
    expect(page.locator("#notice")).to_contain_text("not an image")
