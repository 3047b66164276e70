"""Print how fast `photo` ingests on a GPU beside a torch DataLoader loop, and how well devices agree."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import datasets
from benchmarks.harness import RATIOS, publish
from benchmarks.models import (
    add_arguments,
    best_rates,
    camera_files,
    described,
    extractor_for,
    forward_pass,
    ingest_rate,
    linked,
    rate,
    row,
    small_bytes,
)
from lsml_dask.compute.cards import card_names
from lsml_dask.compute.cluster import local_client
from lsml_dask.compute.workspace import usable_cores
from lsml_dask.features.registry import on_device

AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


class Files:
    """A dataset for torch's DataLoader."""

    def __init__(self, paths, draft):
        self.paths = paths
        self.draft = draft

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        return small_bytes(self.paths[number], self.draft)


def loader_rate(files, forward, workers, draft=True):
    import torch

    options = {"batch_size": 128 if draft else 16, "num_workers": workers, "pin_memory": True}
    batches = iter(torch.utils.data.DataLoader(Files(files, draft), multiprocessing_context="fork", **options))
    return rate(lambda _: list(map(forward, batches)), files, time.perf_counter)


def model_gpu(arguments):
    """Time the tasks by the clock. The peer has as many workers, computes `dino` alone, and stores nothing."""
    paths = datasets.corel_files(arguments.data)[0]
    workers = usable_cores()
    yield RATIOS
    with tempfile.TemporaryDirectory() as folder, local_client(workers) as client:
        small = linked(paths, Path(folder, "small"), 2032 * workers)
        large = linked(camera_files(paths, Path(folder, "made"), 8), Path(folder, "large"), 256 * workers)
        forward = forward_pass(arguments, "cuda")
        ours = partial(ingest_rate, features="photo", arguments=arguments, clock=time.perf_counter, client=client)
        peer = partial(loader_rate, forward=forward, workers=workers)
        for work, files in {"`photo`, Corel's files": small, "`photo`, 12-megapixel JPEGs": large}.items():
            rates = best_rates([partial(ours, files, device="cuda"), partial(peer, files)], turns=2)
            yield row(work, "a DataLoader loop with `draft`", *rates)
        yield row(work, "the same without `draft`", rates[0], peer(large[: 32 * workers], draft=False))


def model_agreement(arguments):
    import torch

    from lsml_dask.features.hardware import half_type

    paths = datasets.corel_files(arguments.data)[0]
    extractor = extractor_for("dino+look", arguments)
    with mock.patch.dict(os.environ, AVX2), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        reference = pool.submit(described, extractor, paths).result()
    devices = {"A CPU in bfloat16": "cpu"} if half_type(torch.device("cpu")) else {}
    devices |= {"A GPU": "cuda"}
    yield "Device", "Facet", "Mean cosine with a CPU's vector in float32", "Least"
    for name, device in devices.items():
        products = described(on_device(extractor, device), paths) * reference
        for facet, columns in zip(["`dino`", "`look`"], np.split(products, 2, axis=1), strict=True):
            yield name, facet, f"{columns.sum(axis=1).mean():.5f}", f"{columns.sum(axis=1).min():.5f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    add_arguments(parser)
    given = parser.parse_args()
    if not card_names():
        sys.exit("No NVIDIA card is visible.")
    for table in (model_gpu, model_agreement):
        publish(table.__name__, table(given), "", dry_run=True)
