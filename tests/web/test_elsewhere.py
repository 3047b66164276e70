"""The page's loop on what a local folder does not reach: S3, models, arrays in memory, workers and a scheduler."""

import io

import psutil
import pytest
from PIL import Image

from lsml_dask.storage.store import Store
from tests.support import add_photos, blobs, encoded, index, name_of, picture
from tests.web.serving import ids_of, judge, reindexed, serve


def teach_and_reindex(api, names):
    """Two marks are learned, shown as a change, and rolled back."""
    assert judge(api, names[0], names[1], True).is_success and judge(api, names[0], names[3], False).is_success
    status = reindexed(api)
    assert status["reindex"]["state"] == "done", status["reindex"]["message"]
    assert (status["generation"], status["taught"]["similar"], status["taught"]["dissimilar"]) == (2, 1, 1)
    results = ids_of(api.get("/api/search", params={"id": names[0], "refine": True}))
    assert names[1] in results and names[3] not in results
    assert api.get("/api/changes").json()["queries"]
    assert api.post("/api/rollback", json={"generation": 1}).json() == {"generation": 1}
    return status


def whole_loop(api, source):
    """On the first twelve photos, to which it adds one."""
    assert api.get("/api/items?q=b/00").json()["items"] == [name_of(n) for n in (1, 4, 7)]
    image = api.get("/api/image", params={"id": name_of(4)})
    assert "lsml-unreadable" not in image.headers and Image.open(io.BytesIO(image.content)).size == (384, 256)
    assert ids_of(api.post("/api/search", content=encoded(picture(4), "TIFF")))[0] == name_of(4)
    add_photos(source, [12])
    assert teach_and_reindex(api, list(map(name_of, range(12))))["items"] == 13


@pytest.mark.external
def test_a_store_and_a_source_on_s3(bucket):
    index(source := add_photos(f"{bucket}/photos", range(12)), f"{bucket}/store", method="lsml")
    whole_loop(serve(f"{bucket}/store"), source)


def small_model(folder):
    """A real vision transformer, with random weights."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    model = transformers.ViTModel(transformers.ViTConfig(**sizes, intermediate_size=32, initializer_range=0.2)).eval()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"image_processor_type": "ViTImageProcessor", "size": 32}')
    return model


@pytest.mark.external
@pytest.mark.filterwarnings("ignore")  # torch's exporter has much to say
@pytest.mark.parametrize("kind", ["hf", "onnx"])
def test_a_store_described_by_a_model(kind, tmp_path, store):
    import torch

    model = small_model(path := tmp_path / "model")
    if kind == "onnx":
        names = {"input_names": ["pixel_values"], "output_names": ["last_hidden_state", "pooler_output"]}
        torch.onnx.export(model, (torch.zeros(1, 3, 32, 32),), path := path / "model.onnx", dynamo=False, **names)
    index(source := add_photos(tmp_path / "photos", range(12)), store, features=f"{kind}:{path}", method="lsml")
    whole_loop(serve(store), source)


def test_a_store_of_arrays_that_were_in_memory(store):
    index(blobs(40)[0], store, method="lsml")
    api = serve(store)
    assert api.get("/api/items?q=3").json()["items"][:3] == ["3", "13", "23"]
    assert api.get("/api/image?id=3").status_code == 404
    teach_and_reindex(api, list(map(str, range(40))))


@pytest.mark.external
def test_a_reindex_runs_on_the_given_scheduler(tmp_path, store, client):
    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    index(source := add_photos(tmp_path / "photos", range(12)), store, method="lsml")
    before = tasks_run()
    whole_loop(serve(store, scheduler=client.scheduler.address), source)
    assert tasks_run() > before + 1


def workers():
    return {child.pid for child in psutil.Process().children() if "--multiprocessing-fork" in child.cmdline()}


@pytest.mark.external
def test_a_reindex_starts_workers_of_its_own_and_stops_them(tmp_path, store, monkeypatch):
    monkeypatch.setattr("lsml_dask.run.context._PATIENCE_SECONDS", 0)  # or so small a run would stay on threads
    monkeypatch.setattr("lsml_dask.compute.cluster._FEW_TASKS", 0)
    index(source := add_photos(tmp_path / "photos", range(12)), store, method="lsml")
    before = workers()
    whole_loop(serve(store, workers=1), source)
    assert "startup" in Store.open(store).generation(2).manifest.seconds and workers() <= before
