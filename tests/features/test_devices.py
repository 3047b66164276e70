"""Where models run. With no GPU here, a worker that claims one runs them on its CPU, by the same route."""

import os
import signal
from dataclasses import dataclass

import numpy as np
import pytest

from lsml_dask import InputError, LsmlError
from lsml_dask.compute.cards import Card, CardLost, call_any, card_names
from lsml_dask.compute.cluster import RunningCluster, local_client
from lsml_dask.compute.worker_cards import Sight, dealt
from lsml_dask.features import pretrained
from lsml_dask.features.onnx import Onnx, providers
from lsml_dask.features.registry import on_device, parse_extractor
from tests.features.onnx_models import save_colour_model
from tests.support import picture

IMAGES = [np.asarray(picture(number)) for number in range(10)]
FOUR = tuple(f"cuda:{number}" for number in range(4))

pytestmark = pytest.mark.skipif(bool(card_names()), reason="these take it that there is no GPU")


@pytest.fixture
def extractor(tmp_path):
    return parse_extractor(f"{save_colour_model(tmp_path / 'model.onnx')}+ccv", {}).resolved(None)


def test_each_card_is_held_once_and_by_a_worker_of_its_own():
    def workers(host, count, devices, visible=None):
        return {f"{host}{visible or ''}-{number}": Sight(host, visible, devices) for number in range(count)}

    assert dealt(workers("a", 16, FOUR)) == [(f"a-{number}", f"cuda:{number}") for number in range(4)]
    assert dealt(workers("a", 1, FOUR)) == [("a-0", device) for device in FOUR]
    apart = workers("a", 2, FOUR[:1], "2") | workers("a", 2, FOUR[:1], "3") | workers("b", 3, ())
    assert dealt(apart) == [("a2-0", "cuda:0"), ("a3-0", "cuda:0")]
    assert providers("cuda:3")[0] == ("CUDAExecutionProvider", {"device_id": 3})


class WithCards:
    """An executor whose tasks can reach these devices."""

    def __init__(self, *devices):
        self.devices = devices

    def cards(self, tasks, is_required):
        return list(map(Card, self.devices))


def test_a_card_that_cannot_run_the_model_is_named_and_not_used(extractor, caplog):
    placed = on_device(extractor, "auto", WithCards("cuda:0"))
    assert "runs on the CPU, and not on cuda:0: This onnxruntime cannot use a GPU" in caplog.text
    np.testing.assert_array_equal(placed.describe(IMAGES), extractor.describe(IMAGES))
    assert on_device(extractor, None, WithCards("cuda:0", "cpu")).cards == (Card("cpu"),)


def test_cuda_is_refused_without_a_card_that_works_and_cpu_asks_for_none(extractor):
    with pytest.raises(InputError, match="No NVIDIA card"):
        on_device(extractor, "cuda")
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        on_device(extractor, "cuda", WithCards("cuda:0"))
    assert on_device(extractor, "cpu", WithCards("cpu")).cards == ()
    assert on_device(extractor, "cuda", tasks=0) is extractor


def test_a_process_whose_card_fails_uses_its_cpu(extractor, caplog):
    @dataclass(frozen=True)
    class Old(Onnx):
        def devices(self):
            return ["cuda:0"]

    assert Old(extractor.models[0].model).describe(IMAGES).shape == (10, 12)
    assert "runs on the CPU" in caplog.text


def test_batches_shrink_until_they_fit_and_stay_so(extractor):
    def small_card(pictures, depths):
        sizes.append(len(pictures))
        if len(pictures) > room:
            raise MemoryError
        return network(pictures, depths)

    expected = extractor.describe(IMAGES)
    loaded = extractor.models[0].network("auto")
    network = loaded.network
    loaded.network = small_card
    sizes = []
    room = 3
    np.testing.assert_array_equal(extractor.describe(IMAGES), expected)
    extractor.describe(IMAGES[:3])
    assert sizes == [10, 5, 2, 2, 2, 2, 2, 2, 1]
    room = 0
    with pytest.raises(LsmlError, match="too little free memory") as refusal:
        extractor.describe(IMAGES)
    assert not isinstance(refusal.value, InputError)


def test_onnx_leaves_the_environment_as_it_was(extractor, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    before = dict(os.environ)
    extractor.describe(IMAGES)
    assert dict(os.environ) == before


def test_cards_take_turns_and_a_lost_one_is_passed_over():
    class Lost(Card):
        def call(self, function, *arguments):
            raise CardLost

    cards = [Card("cuda:0"), Lost("cuda:1"), Card("cuda:2")]
    assert {call_any(cards, str) for _ in range(3)} == {"cuda:0", "cuda:2"}


def test_cuda_waits_for_a_worker_with_a_card_only_as_long_as_it_was_told_to(extractor, client, caplog):
    for timeout in (None, 0.01):
        with pytest.raises(InputError, match="No NVIDIA card"):
            on_device(extractor, "cuda", RunningCluster(client, timeout))
        assert ("Waiting up to" in caplog.text) == bool(timeout)


def test_only_the_worker_with_the_resource_loads_the_model_and_its_loss_ends_the_run(extractor):
    async def claim(dask_worker):
        await dask_worker.set_resources(GPU=1)

    def describe(image, extractor):
        return extractor.describe([image])[0]

    with local_client(2) as client:
        plain, holder = client.nthreads()
        client.run(claim, workers=[holder])
        cluster = RunningCluster(client)
        placed = on_device(extractor, "auto", cluster)
        np.testing.assert_allclose(list(cluster.map(describe, IMAGES, placed)), extractor.describe(IMAGES), atol=1e-6)
        assert client.run(lambda: bool(pretrained._loaded)) == {plain: False, holder: True}

        os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        with pytest.raises(LsmlError, match="on a GPU is lost"):
            list(cluster.map(describe, IMAGES, placed))
