"""Naming and reviewing kinds, working in a team, words, and the blind check, in headless Chromium."""

import pytest

from lsml_dask import open_index
from tests.features.tiny import save_word_model
from tests.support import index, masked_blobs, name_of, picture, wait_until
from tests.web.driving import all_saved, expect, focused, idle, notice, press, search, shown, tile
from tests.web.serving import entries_of, judge, label, saved, saved_labels, serve

pytestmark = pytest.mark.external

QUERY = name_of(0)
COLOURS = "red", "green", "blue"


def members(group):
    return group.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.id)")


def test_a_group_is_named_by_keyboard_without_its_unticked_member_and_undone_as_one(page, served, server):
    page.goto(f"{server.url}#kinds")
    idle(page)
    group = page.locator(".group").first
    ids = members(group)
    group.get_by_role("combobox").fill("<b>jug</b>")
    group.locator(".picture").nth(1).focus()
    press(page, "n")
    page.reload()
    expect(group.get_by_role("button", name=f"Name these {len(ids) - 1}")).to_be_visible()
    group.get_by_role("combobox").press("Enter")
    all_saved(page)
    assert saved_labels(served) == dict.fromkeys([ids[0], *ids[2:]], "<b>jug</b>")
    expect(group.locator(".tag").first).to_have_text("<b>jug</b>")
    expect(page.get_by_label("Name of group 2")).to_be_focused()

    page.get_by_role("button", name="Undo").click()
    all_saved(page)
    assert saved_labels(served) == {}
    group.get_by_role("combobox").press("Enter")
    page.get_by_role("button", name="More groups").click()
    expect(page.locator("#named-kinds")).to_contain_text(f"{len(ids) - 1} labelled")
    assert not set(saved_labels(served)) & set(shown(page, "#kind-items"))


def test_predictions_and_doubts_are_accepted_and_corrected_by_key(page, served, server):
    given = {name_of(number): COLOURS[number % 3] for number in range(1, 18)} | {QUERY: "green"}
    label(serve(served), given)
    page.goto(f"{server.url}#kinds=doubts")
    expect(tile(page, QUERY, "#kind-items")).to_contain_text("Is it green?Looks like red")
    assert focused(page) == QUERY
    press(page, "n", "Enter")
    all_saved(page)

    page.get_by_role("link", name="Review").click()
    page.locator("#named-kinds").get_by_role("link", name="green").click()
    expect(page.locator("#kinds-title")).to_have_text("Are these green?")
    guesses = shown(page, "#kind-items")
    press(page, "y", "n")
    page.keyboard.type("BLUE\n")
    wait_until(lambda: focused(page) == guesses[2])
    press(page, "n", "Escape")
    expect(page.locator("#labelling")).to_be_hidden()
    assert focused(page) == guesses[2]
    page.get_by_role("button", name="Accept all the rest").click()
    all_saved(page)
    assert saved_labels(served) == given | {QUERY: "red"} | dict.fromkeys(guesses, "green") | {guesses[1]: "blue"}


def test_a_cross_parts_two_copies_and_an_odd_item_is_labelled_in_its_large_view(page, photos, store, server):
    picture(0).save(photos / "copy.jpg", quality=95)
    index(photos, store, dim=10)
    server.start(store)
    page.goto(f"{server.url}#kinds=copies")
    copy = tile(page, "copy.jpg", "#kind-items")
    expect(copy).to_have_attribute("data-beside", QUERY)
    copy.locator(".picture").focus()
    press(page, "n")
    all_saved(page)
    page.get_by_role("link", name="Oddest").click()
    expect(page.locator("#kinds-title")).to_have_text("The oddest items")
    oddest = shown(page, "#kind-items")[0]
    press(page, "ArrowRight", "l", "k")
    page.keyboard.type("bad scan\n")
    expect(page.locator("#large-label")).to_have_text("Label: bad scan")
    press(page, "Escape")
    page.get_by_role("link", name="Copies").click()
    expect(page.locator("#kinds-help")).to_contain_text("parts one")
    expect(copy).to_have_count(0)
    assert (saved(store), saved_labels(store)) == ({(QUERY, "copy.jpg"): False}, {oddest: "bad scan"})


def test_a_curator_signs_sees_disagreement_and_has_their_work_taken_back(page, served, server):
    first = search(page, server, QUERY)
    judge(serve(served), QUERY, first[0], True, by="day shift")
    page.locator("#curator-menu summary").click()
    page.locator("#curator").fill("night shift")
    press(page, "Enter")
    page.reload()
    tile(page, first[0]).locator(".no").click()
    tile(page, first[1]).locator(".tag").click()
    page.keyboard.type("jug\n")
    all_saved(page)
    assert [entry.by for entry in entries_of(served)] == ["day shift", "night shift", "night shift"]

    page.get_by_role("link", name="Judgements").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download labels").click()
    assert download.value.path().read_text().splitlines()[1:] == [f'"{first[1]}","jug"']
    page.get_by_label("Which judgements").select_option(label="People disagree")
    wait_until(lambda: shown(page, "#judged") == [QUERY, first[0]])
    expect(tile(page, first[0], "#judged")).to_contain_text("day shift: ✓night shift: ✕")
    page.get_by_label("Whose judgements").select_option("night shift")
    page.get_by_role("button", name="Take back all by night shift").click()
    expect(notice(page, "Took back 2 judgements")).to_be_visible()
    assert (list(saved(served).values()), saved_labels(served)) == ([True], {})
    page.get_by_role("button", name="Put them back").click()
    expect(notice(page, "Took back")).to_have_count(0)
    assert (list(saved(served).values()), saved_labels(served)) == ([False], {first[1]: "jug"})


def test_one_box_finds_names_and_looks_and_words_start_a_kind(page, photos, store, server, tmp_path):
    picture(40).save(photos / "red jug.png")
    index(photos, store, features=save_word_model(tmp_path / "model"), method="none")
    server.start(store)
    expected = [result.id for result in open_index(store).query(text="red jug", k=28)]
    page.goto(server.url)
    page.get_by_role("searchbox", name="what it shows").fill("red jug")
    expect(page.get_by_role("heading", name="Look like these words")).to_be_visible()
    assert (shown(page, "#items"), shown(page, "#alike-items")) == (["red jug.png"], expected)

    page.locator("#alike-more").click()
    expect(page.locator("#query-name")).to_have_text("“red jug”")
    press(page, "ArrowRight", "y", "n")
    expect(tile(page, expected[1])).to_have_count(0)
    assert shown(page)[0] == expected[0] and not entries_of(store)

    page.get_by_role("link", name="Kinds").click()
    page.get_by_label("Start a kind from words").fill("red jug")
    press(page, "Enter")
    expect(page.locator("#kind-items")).to_contain_text("A model chose these")
    assert not entries_of(store)
    page.get_by_role("button", name="Name these 24").click()
    all_saved(page)
    assert saved_labels(store) == dict.fromkeys(expected[:24], "red jug")


def test_a_blind_check_ends_in_one_sentence_in_changes(page, store, server):
    points, classes = masked_blobs(300)
    index(points, store, method="none")
    index(points, store, method="rca", labels={str(row): str(classes[row]) for row in range(90)})
    server.start(store)
    page.goto(f"{server.url}#changes")
    page.get_by_role("link", name="Check blind").click()
    expect(page.locator("#check-questions .row")).to_have_count(5)
    for answers in range(10, 200, 10):
        rows = classes[list(map(int, shown(page, "#check-questions")))].reshape(5, 3)
        press(page, *("y" if same else "n" for same in (rows[:, 1:] == rows[:, :1]).ravel()), "Enter")
        expect(page.locator("#check-outcome")).to_contain_text(f"{answers} answers")
        if "was better" in page.locator("#check-outcome").inner_text():
            break
    page.get_by_role("link", name="Stop").click()
    expect(page.locator("#changes-outcome")).to_contain_text("generation 2 was better than generation 1")
