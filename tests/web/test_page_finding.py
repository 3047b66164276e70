"""Finding, looking and coming back, in headless Chromium."""

import pillow_heif
import pytest
from PIL import Image

from lsml_dask import open_index
from tests.support import add_photos, blobs, encoded, index, name_of, picture, wait_until
from tests.web.driving import all_saved, expect, focused, idle, notice, pixels_of, press, search, shown, tile
from tests.web.serving import index_with_metadata, saved

pytestmark = pytest.mark.external

QUERY = name_of(0)
HOSTILE = "<img src=x onerror=alert(1)> & #.png"
LONG = f"{'deep/' * 30}{'a long name ' * 10}scan 0042.png"


def shows(page, grid, names):
    wait_until(lambda: shown(page, grid) == names, 30)


def test_words_filters_groups_and_captions_are_in_the_address(page, served, server):
    page.goto(server.url)
    idle(page)
    press(page, "/")
    page.keyboard.type("muller b/0")
    shows(page, "#items", [name_of(n) for n in (1, 7, 13, 19, 25)])
    page.get_by_role("searchbox").fill(QUERY)
    press(page, "Enter")
    expect(page.locator("#query-name")).to_have_text(QUERY)
    for column, test, value in [
        ("year", "is at least", "old"),
        ("year", "is at least", "1910"),
        ("folder", "is not the query's", None),
    ]:
        if page.locator("#filter").is_hidden():
            page.locator("#filter-menu summary").click()
        page.locator("#filter-column").select_option(column)
        page.locator("#filter-test").select_option(label=test)
        if value:
            page.locator("#filter-value").select_text()
            page.keyboard.type(value)
        page.get_by_role("button", name="Add filter").click()
        idle(page)
        expect(notice(page, "year takes a value such as")).to_have_count(int(value == "old"))
    page.locator("#group").select_option("maker")
    page.get_by_text("Captions").click()
    page.get_by_role("checkbox", name="year").check()
    found = open_index(served).query(id=QUERY, where="year>=1910", different="folder", group_by="maker")

    shared = page.context.new_page()
    shared.goto(page.url)
    assert shown(page) == shown(shared) == [result.id for result in found]
    expect(tile(shared, found[0].id).locator(".caption")).to_contain_text(f"year: 19{found[0].id[3:5]}")
    shared.get_by_label("Remove the filter year>=1910").click()
    shows(
        shared,
        "#after",
        [result.id for result in open_index(served).query(id=QUERY, different="folder", group_by="maker")],
    )
    shared.go_back()
    shows(shared, "#after", [result.id for result in found])


def test_pages_views_and_back_to_the_place_that_was_left(page, photos, store, server):
    index(add_photos(photos, range(30, 100)), store, dim=10)
    index(photos, store, view="grey", features="pixels", dim=10)
    server.start(store)
    names = sorted(map(name_of, range(100)))
    page.goto(server.url)
    page.get_by_role("spinbutton").fill("2")
    press(page, "Enter")
    shows(page, "#items", names[48:96])
    tile(page, names[90], "#items").locator(".picture").click(trial=True)
    scrolled = page.evaluate("scrollY")
    tile(page, names[90], "#items").locator(".picture").click()
    expect(page.locator("#query-name")).to_have_text(names[90])
    assert page.evaluate("scrollY") == 0 < scrolled
    page.go_back()
    shows(page, "#items", names[48:96])
    assert (focused(page), page.evaluate("scrollY")) == (names[90], scrolled)

    page.go_forward()
    expect(page.locator("#after .card")).to_have_count(20)
    page.locator("#view").select_option("grey")
    shows(page, "#after", [result.id for result in open_index(store, view="grey").query(id=names[90])])
    press(page, "ArrowRight", "y")
    all_saved(page)
    assert (len(saved(store, "grey")), len(saved(store))) == (1, 0)


def test_the_large_view_compares_judges_and_gives_the_focus_back(page, served, server):
    first = search(page, server, QUERY)
    press(page, "ArrowRight", "l")
    captions = page.locator("#large figcaption")
    expect(captions).to_have_text([f"Query {QUERY}", f"Result {first[0]}"])
    expect(page.locator("#large-facts tr", has_text="year")).to_have_text(f"year190019{first[0][3:5]}")
    assert pixels_of(page.locator("#large img").last)[1] == 1024
    press(page, "n", "ArrowRight")
    expect(captions.last).to_have_text(f"Result {first[2]}")
    all_saved(page)
    page.reload()
    expect(captions.last).to_have_text(f"Result {first[2]}")
    press(page, "Escape")
    wait_until(lambda: focused(page) == first[2] and "large" not in page.url, 30)
    assert list(saved(served).values()) == [False]


def test_each_upload_keeps_its_results_and_has_a_preview(page, served, server):
    def upload(name, content):
        page.locator("#file").set_input_files({"name": name, "mimeType": "image/x", "buffer": content})

    pillow_heif.register_heif_opener()
    page.goto(server.url)
    idle(page)
    for name, kind, number in (("one.tif", "TIFF", 4), ("two.heic", "HEIF", 5)):
        upload(name, encoded(picture(number), kind, **{"quality": -1, "chroma": 444} if kind == "HEIF" else {}))
        expect(page.locator("#query-name")).to_have_text(name)
        assert shown(page)[0] == name_of(number) and pixels_of(page.locator("#query-picture img")) == [384, 256]
    page.go_back()
    expect(page.locator("#query-name")).to_have_text("one.tif")
    assert shown(page)[0] == name_of(4)
    page.reload()
    expect(page.locator("#failure")).to_contain_text("Upload it again")
    upload("text.jpg", b"no")
    expect(page.locator("#failure")).to_contain_text("not an image")


def test_pictures_are_whole_their_own_and_explained_when_only_a_copy(page, photos, store, server, tmp_path):
    picture(60, (400, 40)).save(photos / HOSTILE)
    (photos / LONG).parent.mkdir(parents=True)
    picture(61).save(photos / LONG)
    index(photos, store, dim=10)
    server.start(store)
    gone = photos.rename(tmp_path / "gone")
    page.goto(server.url)
    expect(notice(page, "Is the source mounted?")).to_contain_text("No such file")
    gone.rename(photos)
    expect(page.locator("img[data-state=copy]")).to_have_count(0)
    expect(page.locator(".notice")).to_have_count(0)
    page.reload()
    wide = page.get_by_alt_text(HOSTILE)
    assert pixels_of(wide) == [2400, 240]
    expect(wide).to_have_css("object-fit", "contain")
    end = tile(page, LONG, "#items").get_by_text(" 0042.png").bounding_box()
    card = tile(page, LONG, "#items").bounding_box()
    assert card["x"] < end["x"] < end["x"] + end["width"] < card["x"] + card["width"] and end["width"] > 40

    Image.new("RGB", (32, 64)).save(photos / HOSTILE)
    index(photos, tmp_path / "other", dim=10)
    server.start(tmp_path / "other")
    page.reload()
    assert pixels_of(wide) == [256, 512]


def test_vectors_get_text_tiles_and_what_is_slow_or_fails_says_so(page, store, server):
    index(blobs(60)[0], store, ids=[f"vase {n}" for n in range(60)])
    server.start(store)
    page.goto(f"{server.url}#offset=0")
    expect(page.locator("#items .picture").first).to_have_text("vase 0")
    expect(page.locator("#choose-file")).to_be_hidden()
    held = []
    page.route("**/api/search*", lambda route: held.append(route))
    with page.expect_request("**/api/search*"):
        page.get_by_role("link", name="vase 7", exact=True).click()
    expect(page.get_by_role("progressbar", name="Loading")).to_be_visible()
    server.stop()
    held.pop().continue_()
    page.unroute_all()
    expect(page.locator("#failure")).to_contain_text("does not answer")
    server.start(store)
    expect(page.locator("#query-name")).to_have_text("vase 7")
    expect(page.locator(".notice")).to_have_count(0)
    expect(page.get_by_role("progressbar", name="Loading")).to_be_hidden()


def test_the_tab_key_reaches_a_result_and_leaves_the_grid_in_a_few_steps(page, served, server):
    first = search(page, server, QUERY)
    stops = []
    while "More results" not in stops:
        press(page, "Tab")
        stops.append(page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent"))
        assert len(stops) < 24
    actions = "Similar", "Not similar", "Label", "Large view"
    assert stops[-6:-1] == [first[0], *(f"{action}: {first[0]}" for action in actions)]
    press(page, "Enter")
    expect(page.locator("#after .card")).to_have_count(29)
    press(page, "ArrowRight")
    assert shown(page)[:21] == [*first, focused(page)]


OVERFLOWING = """[...document.querySelectorAll("body *")]
  .filter((element) => element.getBoundingClientRect().right > innerWidth)
  .map((element) => element.outerHTML.slice(0, 100))"""


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (320, "dark")])
def test_every_state_passes_axe_and_fits_the_width(page, photos, store, server, axe, width, scheme):
    index_with_metadata(photos, store, dim=10, method="none")
    index(photos, store, method="lsml", labels={name_of(number): "abc"[number % 3] for number in range(3, 18)})
    index(photos, store, view="other", method="none")
    server.start(store)
    page.set_viewport_size({"width": width, "height": 640})
    page.emulate_media(color_scheme=scheme)

    def check(visible):
        expect(page.locator(visible).first).to_be_visible()
        idle(page)
        audit = page.evaluate("axe.run({resultTypes: ['violations'], rules: {'target-size': {enabled: true}}})")
        faults = [(rule["id"], node) for rule in audit["violations"] for node in rule["nodes"][:2]]
        assert not [(rule, node["target"], node["failureSummary"]) for rule, node in faults], visible
        assert page.evaluate("document.documentElement.scrollWidth") <= width, (visible, page.evaluate(OVERFLOWING))

    search(page, server, QUERY, "&k=4&column=maker&where=year>1901")
    page.evaluate(axe)
    press(page, "ArrowRight", *"ynyu")
    all_saved(page)
    check(".notice")
    press(page, "l")
    check("#large-facts td")
    press(page, "k")
    check("#labelling")
    page.keyboard.type("jug\n")
    press(page, "Escape")
    page.locator("#filter-menu summary").click()
    check("#filter")
    press(page, "Escape")
    for address, visible in [
        ("q=b/00", "#items .card"),
        ("q=nothing", "#browse-empty"),
        ("teach", "#questions .card"),
        ("kinds", ".group"),
        ("kinds=doubts", "#kind-items .card"),
        ("judgements", "#judged .card"),
        ("changes", "#changed .card"),
        ("check", "#end-check"),
        ("id=nothing", "#failure"),
    ]:
        page.goto(f"{server.url}#{address}")
        check(visible)
