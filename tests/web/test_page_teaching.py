"""Marking, saving and re-indexing, in headless Chromium."""

import re
import threading

import pytest

from lsml_dask.storage.clicks import pair_of
from lsml_dask.storage.store import Store
from lsml_dask.web.reindexing import Reindexer
from tests.support import add_photos, index, kill_tree, name_of, start, wait_until
from tests.web.driving import all_saved, expect, focused, idle, notice, press, search, shown, tile
from tests.web.serving import ids_of, saved, serve

pytestmark = pytest.mark.external

QUERY = name_of(0)


def marks(*verdicts):
    return {pair_of(QUERY, name): similar for name, similar in verdicts}


def test_the_command_serves_a_first_run_from_marks_to_what_changed_and_back(page, photos, store, server):
    index(photos, store, dim=10)
    command = start("serve", store, "--port", 0, "--workers", 0)
    try:
        server.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", command.stderr.readline())[1])
        first = search(page, server, QUERY)
        expect(page.locator("#before-side")).to_be_hidden()
        expect(page.locator("#query-help")).to_contain_text("Nothing has been taught yet")
        press(page, "ArrowRight", *"yyyyyyyyynnnnnn")
        page.locator("#query-help").get_by_role("link", name="Teach").click()
        expect(page.locator("#questions .row")).to_have_count(5)
        press(page, "y", "ArrowRight", "n")
        page.go_back()
        page.get_by_role("button", name="Re-index").click()
        expect(notice(page, "Generation 2 is ready")).to_contain_text("17 marks")
        assert list(saved(store).items())[:9] == list(marks(*((name, True) for name in first[:9])).items())
        expect(page.locator("#before-side")).to_be_visible()

        page.get_by_role("link", name="See what changed").click()
        expect(page.locator("#changed .row")).to_have_count(4)
        page.get_by_role("button", name="Roll back to what generation 1 had learned").click()
        expect(notice(page, "Generation 3 has today's items")).to_be_visible()
        expect(page.get_by_role("button", name="Roll back to what generation 2 had learned")).to_be_visible()
        assert not Store.open(store).generation().manifest.taught.similar and len(saved(store)) == 17
    finally:
        kill_tree(command)


def test_a_cross_leaves_and_the_rest_are_ranked_anew_but_nothing_in_view_moves(page, photos, store, server):
    index(add_photos(photos, range(30, 120)), store, dim=10)
    server.start(store)
    first = search(page, server, QUERY, "&k=40")
    seen = page.locator("#after .card").evaluate_all(
        "all => all.filter(c => c.getBoundingClientRect().top < innerHeight).length"
    )
    box = tile(page, first[2]).bounding_box()
    tile(page, first[1]).locator(".no").dblclick()
    expect(tile(page, first[1])).to_have_count(0)
    ranked = ids_of(serve(store).get("/api/search", params={"id": QUERY, "k": 40, "refine": True}))
    staying = [first[0], *first[2:seen]]
    best, *rest = (name for name in ranked if name not in staying)
    assert shown(page) == [first[0], best, *first[2:seen], *rest][:40] and shown(page)[seen:] != first[seen:]
    assert tile(page, first[2]).bounding_box() == box and saved(store) == marks((first[1], False))

    press(page, "u")
    expect(page.locator("#after .card").nth(1)).to_have_attribute("data-id", first[1])
    tile(page, first[1]).locator(".no").click()
    expect(tile(page, first[1])).to_have_count(0)
    expect(page.locator("#sort")).to_be_visible()
    page.mouse.move(5, 300)
    expect(page.locator("#sort")).to_be_hidden()
    assert shown(page) == ranked


def test_a_mark_looks_saved_only_once_stored_and_outlasts_a_reload_and_an_outage(page, served, server):
    first = search(page, server, QUERY)
    server.stop()
    tile(page, first[0]).locator(".picture").focus()
    press(page, *"ynyu")
    expect(page.locator("#saved")).to_have_text("4 not saved")
    expect(tile(page, first[0]).locator(".verdict")).to_have_attribute("data-saved", "false")
    page.mouse.wheel(0, 2000)
    expect(notice(page, "does not answer")).to_be_in_viewport()
    server.start(served)
    expect(tile(page, first[0]).locator(".verdict")).to_have_attribute("data-saved", "true")
    expect(page.locator(".notice[role=alert]")).to_have_count(0)
    assert saved(served) == marks((first[0], True), (first[1], False))

    page.route("**/api/feedback*", lambda route: None)  # never answered
    tile(page, first[3]).locator(".yes").click()
    expect(page.locator("#saved")).to_have_text("Saving 1…")
    page.goto("about:blank")
    page.unroute_all()
    page.goto(server.url)
    all_saved(page)
    assert saved(served) == marks((first[0], True), (first[1], False), (first[3], True))


def test_marks_made_during_a_reindex_are_stored_and_obeyed_after_it(page, served, server, monkeypatch):
    reached = threading.Event()
    may_go_on = threading.Event()
    report = Reindexer._progress

    def pause(self, stage, *others):
        report(self, stage, *others)
        if stage == "publish":
            reached.set()
            may_go_on.wait(60)

    monkeypatch.setattr(Reindexer, "_progress", pause)
    first = search(page, server, QUERY)
    press(page, "ArrowRight", "y")
    page.get_by_role("button", name="Re-index").click()
    expect(notice(page, "Re-indexing: saving")).to_be_visible()
    expect(page.locator("#progress")).to_be_visible()
    tile(page, first[1]).locator(".picture").focus()
    press(page, *"n" * 8)
    page.reload()
    all_saved(page)
    may_go_on.set()
    expect(page.locator("#summary")).to_contain_text(re.compile("generation 2.*9 marks"))
    assert saved(served) == marks((first[0], True), *((name, False) for name in first[1:9]))
    assert not set(shown(page)) & set(first[1:9])


def test_undo_in_one_tab_leaves_the_mark_of_another(page, served, server):
    other = page.context.new_page()
    name = search(page, server, QUERY)[0]
    search(other, server, QUERY)
    tile(page, name).locator(".yes").click()
    expect(tile(other, name).locator(".yes")).to_have_attribute("aria-pressed", "true")
    tile(other, name).locator(".no").click()
    all_saved(other)
    page.reload()
    page.get_by_role("button", name="Undo").click()
    all_saved(page)
    assert saved(served) == marks((name, False))
    press(other, "Control+z")
    all_saved(other)
    assert saved(served) == {}


def test_unsent_marks_wait_for_their_own_store_and_one_for_a_removed_item_holds_up_none(
    page, served, photos, server, tmp_path
):
    first = search(page, server, QUERY)
    server.stop()
    press(page, "ArrowRight", *"yyy")
    index(add_photos(tmp_path / "others", range(30)), tmp_path / "other", dim=10)
    (photos / first[1]).unlink()
    index(photos, served)
    server.start(tmp_path / "other")
    expect(page.locator("#items .card")).to_have_count(30)
    server.start(served)
    expect(notice(page, "A mark was not saved")).to_contain_text(first[1])
    all_saved(page)
    assert saved(tmp_path / "other") == {} and saved(served) == marks((first[0], True), (first[2], True))


def test_a_reindex_that_fails_at_once_says_why_each_time(page, served, photos, server):
    search(page, server, QUERY)
    page.get_by_role("button", name="Re-index").click()
    expect(notice(page, "Nothing is new")).to_be_visible()
    photos.rename(photos.with_name("gone"))
    page.mouse.wheel(0, 2000)
    for _ in range(3):
        page.get_by_role("button", name="Re-index").click()
        expect(failure := notice(page, "The re-index failed")).to_contain_text("mounted")
        expect(failure).to_be_in_viewport()
        expect(notice(page, "Nothing is new")).to_have_count(0)
        failure.get_by_label("Dismiss").click()


def test_the_list_changes_takes_back_and_downloads_judgements(page, served, server):
    first = search(page, server, QUERY)
    press(page, "ArrowRight", *"yny")
    page.get_by_role("link", name="Judgements").click()
    expect(page.locator("#judgements-count")).to_contain_text("3 pairs: 2 similar, 1 not similar. Not yet learned: 3")
    assert shown(page, "#judged") == [QUERY, *first[2::-1]]
    page.get_by_label(f"Take back: {first[0]}").click()
    page.get_by_label(f"Not similar: {first[2]}").click()
    expect(page.locator("#judgements-count")).to_contain_text("2 pairs: 0 similar")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as pairs").click()
    assert download.value.path().read_text().splitlines()[1:] == [f'"{QUERY}","{name}",0' for name in first[1:3]]
    page.get_by_label("Find judgements by name").fill(first[1][2:])
    wait_until(lambda: shown(page, "#judged") == [QUERY, first[1]])
    page.get_by_label("Which judgements").select_option("similar")
    expect(page.locator("#judgements-empty")).to_contain_text("No judgement matches.")


def test_back_and_reload_return_to_the_questions_that_were_left(page, served, server):
    page.goto(f"{server.url}#teach")
    questions = shown(page, "#questions")
    press(page, *"ynyny", "ArrowDown", "ArrowDown")
    all_saved(page)
    left = focused(page), page.evaluate("scrollY")
    press(page, "Enter")
    expect(page.locator("#query-name")).to_have_text(left[0])
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#questions [aria-pressed=true]")).to_have_count(5)
        idle(page)
        assert shown(page, "#questions") == questions and (focused(page), page.evaluate("scrollY")) == left
    assert left[1] > 0
