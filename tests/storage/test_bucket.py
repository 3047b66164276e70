"""A real S3 server, behind a proxy that delays, refuses and drops requests."""

import itertools
import re
import signal
from dataclasses import replace

import numpy as np
import pytest
import zarr

from lsml_dask import InputError, open_index
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.neighbors.space import Space
from lsml_dask.run import stages
from lsml_dask.settings import GraphOptions
from lsml_dask.storage import bucket as buckets
from lsml_dask.storage import clicks, connections, schema
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.manifests import Manifest
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.probe import probe
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.proxy import Fault, Proxy, at_random
from tests.support import (
    SMALL_CELLS,
    add_photos,
    blobs,
    encoded,
    free_port,
    index,
    matrix,
    name_of,
    picture,
    snapshot,
    start,
    wait_until,
    write_pairs,
)

pytestmark = pytest.mark.external


@pytest.fixture
def proxy(bucket, s3_server, monkeypatch):
    connections._connection.cache_clear()
    with (proxy := Proxy(s3_server)) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        open_files(bucket).children("")
        yield proxy


def failing(fault, pattern=b"", times=None):
    """Make a proxy's fault for the first requests that match, or for all."""
    count = itertools.count()
    return lambda head: fault if re.search(pattern, head, re.I) and (times is None or next(count) < times) else None


def test_with_a_twentieth_of_requests_failing_a_run_on_workers_gives_the_same_embeddings(proxy, bucket, tmp_path):
    options = {"pairs": write_pairs(tmp_path / "pairs.csv"), "method": "lsml", "dim": 10, "set": SMALL_CELLS}
    index(add_photos(tmp_path / "photos", range(150)), tmp_path / "calm", **options)
    source = add_photos(f"{bucket}/photos", range(150))
    store = f"{bucket}/store"
    proxy.fault = at_random(0.05)
    outcome = index(source, store, workers=2, **options)
    assert (outcome.items, outcome.skipped) == (150, 0) and len(proxy.faults) >= 4
    np.testing.assert_array_equal(matrix(store), matrix(tmp_path / "calm"))
    assert verify(Store.open(store)).ok


def test_throttling_is_sat_out_with_a_warning(proxy, bucket, caplog):
    (files := open_files(bucket)).write("a", b"1")
    proxy.fault = lambda _: None if "SlowDown" in caplog.text else Fault.THROTTLE
    assert files.read("a") == b"1" and "Trying again for up to" in caplog.text


def test_an_image_that_stays_throttled_fails_the_run_and_is_not_skipped(proxy, bucket, lsml, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(stages, "RETRY_DELAYS", [0, 0])
    source = add_photos(f"{bucket}/photos", range(5))
    store = f"{bucket}/store"
    proxy.fault = failing(Fault.THROTTLE, name_of(3).encode())
    ran = lsml("index", source, "--store", store)
    assert ran.status == 1 and re.search(f"error: .*{name_of(3)}.*SlowDown.*did not pass", ran.err)
    assert not open_files(store).children("commits")


def test_credentials_that_expire_are_a_refusal_however_few_pictures_they_cost(proxy, bucket, store, lsml):
    source = add_photos(f"{bucket}/photos", range(20))
    proxy.fault = failing(Fault.EXPIRED, name_of(17).encode())
    assert "ExpiredToken" in lsml("index", source, "--store", store).refusal
    proxy.fault = None
    assert index(source, store).items == 20


@pytest.mark.parametrize("as_catalogue", [False, True])
def test_credentials_that_expire_while_a_source_is_listed_are_a_refusal(proxy, bucket, tmp_path, store, as_catalogue):
    source = add_photos(f"{bucket}/photos", range(6))
    if as_catalogue:
        (tmp_path / "list.txt").write_text("".join(f"{source}/{name_of(number)}\n" for number in range(6)))
        source = tmp_path / "list.txt"
    index(source, store, method="none")
    proxy.fault = failing(Fault.EXPIRED, b"list-type|" + name_of(4).encode())
    with pytest.raises(InputError, match="ExpiredToken"):
        index(source, store)


def test_a_page_in_place_of_an_object_counts_towards_the_guard_and_is_asked_for_again(proxy, bucket, store):
    source = add_photos(f"{bucket}/photos", range(5))
    genuine = encoded(picture(0))
    proxy.rewrite = lambda body: b"<html>Back soon</html>" if b"PNG" in body[:4] and body != genuine else body
    with pytest.raises(InputError, match="4 of the 5"):
        index(source, store)
    assert index(source, store, method="none", allow_removal=True).items == 1
    proxy.rewrite = None
    assert index(source, store).added == 4


def test_a_server_without_conditional_writes_fails_the_probe(proxy, bucket):
    files = open_files(bucket)
    proxy.fault = failing(Fault.DROP_ANSWER, b"if-none-match", 1)
    probe(files, "work")
    proxy.fault = failing(Fault.UNSUPPORTED, b"if-none-match")
    with pytest.raises(InputError, match="conditional writes"):
        probe(files, "work")
    assert not list(files.walk(""))


def test_a_folder_that_may_not_be_deleted_is_named(proxy, bucket):
    (files := open_files(bucket)).write("old/a", b"")
    proxy.fault = failing(Fault.FORBID, b"^POST|^DELETE")
    with pytest.raises(PermissionError, match=f"{bucket}/old could not be deleted"):
        files.delete("old")


def test_a_wrong_endpoint_is_not_waited_for(bucket, lsml, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    ran = lsml("info", bucket)
    assert ran.status == 1 and "Check the endpoint" in ran.err and "Trying again" not in ran.err


def test_ctrl_c_does_not_sit_out_an_outage(proxy, bucket):
    source = add_photos(f"{bucket}/photos", range(5))
    proxy.fault = lambda head: Fault.THROTTLE if proxy.faults or b".png" in head else None
    run = start("index", source, "--store", f"{bucket}/store", "--workers", 0)
    wait_until(lambda: proxy.faults)
    run.send_signal(signal.SIGINT)
    _, err = run.communicate(timeout=100)
    assert run.returncode == 130 and "Traceback" not in err


@pytest.mark.parametrize("fault", [Fault.CONFLICT, Fault.DROP_ANSWER], ids=lambda fault: fault.name)
def test_a_conditional_put_that_fails_is_made_exactly_once(proxy, bucket, photos, fault):
    seen = set()

    def first_try(head):
        line = head.partition(b"\r")[0]
        if b"if-none-match" in head.lower() and line not in seen:
            seen.add(line)
            return fault
        return None

    proxy.fault = first_try
    assert index(photos, bucket, method="none").committed
    store = Store.open(bucket)
    assert clicks.save_batch(store, [clicks.Judgement("a", "b", True)]) == 1
    assert (store.head().number, clicks.count_batches(store)) == (1, 1)
    assert proxy.faults[fault] >= 3 and verify(store).ok


def test_a_listing_that_is_cut_goes_on_where_it_was(proxy, bucket):
    files = open_files(bucket)
    keys = [f"{n:04d}" for n in range(1010)]
    overlapped(lambda key: files.write(key, b""), keys)
    proxy.fault = failing(Fault.CUT_ANSWER, b"continuation-token|start-after", 2)
    assert [entry.key for entry in files.walk("")] == keys and proxy.faults.total() == 2


@pytest.mark.parametrize(
    ("key", "skipped"), [("logs//x.txt", False), ("Icon\r", False), ("./x.jpg", True), ("a//x.jpg", True)]
)
def test_a_key_that_obstore_cannot_name_costs_no_other(proxy, bucket, store, key, skipped):
    """SeaweedFS tidies such keys, and S3 does not, so the proxy puts them in the listing."""
    source = add_photos(f"{bucket}/photos", range(6))
    open_files(source).write("ODD", b"")
    proxy.rewrite = lambda body: body.replace(b"/ODD<", b"/%s<" % key.replace("\r", "&#13;").encode())
    assert index(source, store).items == 6
    assert [skip.id for skip in Store.open(store).generation().skips()] == [key] * skipped
    assert {"a", "b", "c"} <= set(open_files(source).children(""))

    proxy.rewrite = None  # both ways of listing give a file the same stamp
    assert index(source, store).changed == 0


def test_prefixes_are_verbatim_and_share_one_client(proxy, bucket, store, tmp_path):
    keys = [f"{folder}/1.png" for folder in ["no #1", "50%20off", "why?", "é", *range(40)]]
    for number, key in enumerate(keys):
        open_files(bucket).write(key, encoded(picture(number)))
    (tmp_path / "list.txt").write_text("".join(f"{bucket}/{key}\n" for key in keys))
    assert index(tmp_path / "list.txt", store).items == len(keys)
    assert index(f"{bucket}/no #1", f"{bucket}/#store").items == len(open_index(f"{bucket}/#store")) == 1
    assert len(connections._connection.cache) == 1 and proxy.connections < len(keys)


def test_a_folder_that_a_console_made_can_be_the_store(proxy, bucket, photos):
    """Its marker is an empty object, whose key is the prefix."""
    marker = f"<Contents><Key>{bucket.split('/')[3]}/</Key><LastModified>2024-01-01T00:00:00Z</LastModified>"
    listed = f"<Prefix>{bucket.split('/')[3]}/</Prefix>"
    marked = f"{listed}{marker}<Size>0</Size></Contents>".encode()
    proxy.rewrite = lambda body: body if b"<Contents>" in body else body.replace(listed.encode(), marked)
    assert index(photos, bucket, method="none").items == 30


def test_scattered_ranges_fetch_little_else(proxy, bucket):
    data = np.random.default_rng(0).bytes(8 << 20)
    starts = range(0, 8 << 20, 2 * buckets.COALESCE_BYTES)
    (files := open_files(bucket)).write("a", data)
    proxy.bytes_down = 0
    found = files.read_ranges("a", list(starts), [first + 240 for first in starts])
    assert found == b"".join(data[first : first + 240] for first in starts) and proxy.bytes_down == len(found)


def test_a_search_reads_many_cells_with_one_request_and_finds_the_same(proxy, bucket):
    points = blobs(4000)[0].astype(np.float32)
    workspace = Workspace(Inline(), Scratch(open_files(bucket), "work"))
    local = Space(Workspace(graph=GraphOptions(exact_below=1, cell_rows=16)), points).cells.index
    remote = replace(local, vectors=workspace.share(local.vectors))
    proxy.requests.clear()
    np.testing.assert_array_equal(remote.nearest(points, 5).rows, local.nearest(points, 5).rows)
    assert len(local.starts) > 200 and proxy.requests.total() < 10


def test_the_chunks_of_an_array_are_written_and_read_at_once(proxy, bucket):
    rows = np.random.default_rng(0).random((16384, 64), np.float32)
    draft = Store(open_files(bucket)).draft("any")
    proxy.delay = 0.2
    draft.write(schema.EMBEDDINGS, rows)
    writes = proxy.most_at_once
    draft.seal(Manifest())
    array = Folder(draft.files, draft.path)[schema.EMBEDDINGS]
    proxy.most_at_once = 0
    np.testing.assert_array_equal(array[:], rows)
    assert writes > 1 and proxy.most_at_once > 1


def test_a_zarr_source_outlasts_faults_and_a_403_is_one_message(proxy, bucket, store, tmp_path, lsml):
    zarr.create_array(tmp_path / "v.zarr", data=blobs()[0], chunks=(100, 8))
    for path, content in snapshot(tmp_path / "v.zarr").items():
        open_files(bucket).write(path.relative_to(tmp_path).as_posix(), content)
    proxy.fault = failing(Fault.FORBID, b"/c/1/0")
    assert "403" in lsml("index", f"{bucket}/v.zarr", "--store", store).refusal
    proxy.fault = failing(Fault.THROTTLE, b"/c/1/0", 2)
    assert index(f"{bucket}/v.zarr", store).items == 300
