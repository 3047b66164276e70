"""What the page says when things go wrong or change beneath it, in headless Chromium."""

import os
import subprocess

import pytest

from lsml_dask import open_index
from tests.support import encoded, index, name_of, picture, wait_until
from tests.web.driving import all_saved, expect, idle, notice, pixels_of, press, search, shown, tile
from tests.web.serving import index_with_metadata, saved, saved_labels

pytestmark = pytest.mark.external

QUERY = name_of(0)


@pytest.fixture
def small_disk(root, store):
    store.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", store], check=True)
    yield
    subprocess.run(["umount", "--lazy", store], check=True)


def test_a_full_or_read_only_store_is_named_and_loses_no_mark_or_label(page, small_disk, served, server):
    def remount(mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", served], check=True)

    first = search(page, server, QUERY)
    disk = os.statvfs(served)
    (served / ".ballast").write_bytes(bytes(disk.f_bavail * disk.f_frsize))
    press(page, "ArrowRight", "y", "k")
    page.keyboard.type("jug\n")
    expect(notice(page, "Not saved yet: 1 mark and 1 label")).to_contain_text("No space left on device")
    page.get_by_role("button", name="Re-index").click()
    expect(notice(page, "a re-index would miss them")).to_be_visible()
    (served / ".ballast").unlink()
    all_saved(page)
    expect(page.locator(".notice")).to_have_count(0)

    remount("ro")
    tile(page, first[2]).locator(".yes").click()
    page.reload()
    expect(notice(page, "Not saved yet: 1 mark")).to_contain_text("Read-only file system")
    expect(tile(page, first[2]).locator(".verdict")).to_have_attribute("data-saved", "false")
    remount("rw")
    all_saved(page)
    assert (list(saved(served).values()), saved_labels(served)) == ([True, True], {first[1]: "jug"})


def test_a_reindex_on_a_scheduler_tells_its_warnings_for_as_long_as_they_hold(page, taught, server, client, lsml):
    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    server.start(taught, scheduler=client.scheduler.address)
    with taught.with_name("pairs.csv").open("a") as pairs:
        pairs.write(f"{QUERY},misspelt.png\n")
    search(page, server, QUERY)
    before = tasks_run()
    press(page, "ArrowRight", "n")
    page.get_by_role("button", name="Re-index").dblclick()
    expect(notice(page, "Generation 2 is ready")).to_contain_text("misspelt.png", timeout=120_000)
    expect(page.locator(".notice")).to_have_count(1)
    assert tasks_run() > before

    page.mouse.wheel(0, 5000)
    page.locator("#more-results").click(trial=True)  # which waits until nothing covers it
    assert lsml("rollback", taught, 1).status == 0
    expect(page.locator(".notice")).to_have_count(0)


def test_new_metadata_reaches_an_open_list_and_a_lost_column_is_explained(page, photos, served, server):
    first = search(page, server, QUERY, "&column=maker")
    press(page, "ArrowRight")
    table = served.with_name("metadata.csv")
    table.write_text("id,maker\n" + "".join(f"{name_of(number)},Workshop {number}\n" for number in range(30)))
    index(photos, served)
    expect(tile(page, first[0])).to_contain_text(f"Workshop {int(first[0][2:5])}")
    expect(page.locator("#query-facts")).to_have_text("maker: Workshop 0")

    page.goto(f"{server.url}#id={QUERY}&column=year&where=year>1900")
    expect(page.locator("#failure")).to_contain_text("year")
    page.get_by_role("link", name="Remove the filters").click()
    notice(page, "no column year").get_by_role("link", name="Stop showing it").click()
    expect(page.locator(".notice, .fact")).to_have_count(0)
    assert len(shown(page)) == 20


def test_an_empty_list_gives_its_reason_and_a_way_out(page, served, server):
    for address, reason, way_out, count in [
        ("offset=480", "the list has 1 page", "Go to the last page", 30),
        ("q=chen&where=year>2000", "match 10 items, but none has year>2000", "Remove the filters", 10),
        (f"id={QUERY}&same=folder&different=folder", "passes the filters", "Remove the filters", 20),
    ]:
        page.goto(f"{server.url}#{address}")
        page.locator(".empty:visible", has_text=reason).get_by_role("link", name=way_out).click()
        expect(page.locator(".card:visible")).to_have_count(count)
    page.goto(f"{server.url}#q=nothing&same=maker")
    expect(page.locator("#chips")).to_contain_text("same maker (for results)")
    expect(page.locator("#alike-note")).to_contain_text("siglip")


def test_pasted_text_stays_text_and_an_upload_outlasts_its_file_and_its_view(page, photos, store, server, tmp_path):
    index_with_metadata(photos, store, dim=10)
    index(photos, store, view="grey", features="pixels", dim=10)
    server.start(store)
    search(page, server, QUERY, "&column=year")
    paste = """(box, [bytes, text]) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png"));
        if (text) clipboardData.setData("text/plain", text);
        box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }"""
    content = list(encoded(picture(4)))
    page.locator("#find-text").evaluate(paste, [content, "jug"])
    idle(page)
    assert "upload" not in page.url
    page.locator("#find-text").evaluate(paste, [content, ""])
    expect(page.locator("#query-name")).to_have_text("pasted.png")

    devtools = page.context.new_cdp_session(page)
    for stage in ("dragEnter", "dragOver", "drop"):
        dragged = {"items": [], "files": [str(photos / "a")], "dragOperationsMask": 1}
        devtools.send("Input.dispatchDragEvent", {"type": stage, "x": 600, "y": 300, "data": dragged})
    expect(page.locator(".notice")).to_contain_text("a cannot be read: it is a folder")

    picture(5).save(file := tmp_path / "mine.png")
    page.locator("#file").set_input_files(file)
    expect(page.locator("#query-name")).to_have_text("mine.png")
    file.unlink()
    page.locator("#view").select_option("grey")
    expected = [result.id for result in open_index(store, view="grey").query(picture(5))]
    wait_until(lambda: shown(page) == expected)
    expect(tile(page, name_of(5))).to_contain_text("1905")
    expect(page.locator(".notice")).to_have_count(0)


def test_on_a_phone_the_querys_captions_are_whole_and_it_opens_large(page, served, server):
    page.set_viewport_size({"width": 320, "height": 640})
    search(page, server, QUERY, "&column=maker&column=year&column=folder&column=duplicate")
    expect(page.locator("#query-facts p").last).to_have_text(f"duplicate: {QUERY}")
    expect(page.locator("#query-facts p").last).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Large view of the query").click()
    assert pixels_of(page.locator("#large img"))[1] == 1024
