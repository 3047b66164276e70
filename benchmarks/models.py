"""Ingest with pretrained models beside plain torch loops, on one core and on a GPU, and what `dino` gives up."""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import main, one_core, scores, taught_with
from lsml_dask import build_index
from lsml_dask.compute.cards import card_names
from lsml_dask.compute.cluster import local_client
from lsml_dask.compute.workspace import usable_cores
from lsml_dask.features.registry import on_device, parse_extractor
from lsml_dask.sources.images.decode import decode
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.segments import Segment

AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
HEADER = "Work", "Peer", "Ours", "Peer's", "Ratio"
SHORT_SIDE = 112
SIDE = 98
CAMERA = 4000, 3000


def extractor_for(features, arguments, device="cpu", **changes):
    return on_device(parse_extractor(features, {"hf": {"model": arguments.model, **changes}}).resolved(None), device)


def described(extractor, paths):
    return extractor.describe(decode(str(path), extractor.short_side) for path in paths)


def camera_files(paths, folder, count):
    """Save 12-megapixel JPEGs that are tiled with photographs, and so have real detail at every scale."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        sheet = Image.new("RGB", CAMERA)
        for top in range(0, CAMERA[1], 256):
            for left in range(0, CAMERA[0], 256):
                sheet.paste(Image.open(rng.choice(paths)), (left, top))
        sheet.save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.iterdir())


def linked(paths, folder, count):
    """Fill a folder with `count` links to these files, and return its files."""
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:06}.jpg").symlink_to(paths[number % len(paths)].resolve())
    return sorted(folder.iterdir())


def processor_seconds():
    """Return the CPU time of this process and its decoders, which other work on the machine hardly changes."""
    seconds = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:2])
    return seconds


class Ingested(Exception):
    """Ends a run once its last picture is stored, since the rest is not timed."""


def ingest_rate(files, features, arguments, clock, **options):
    """Return the pictures a second of the tasks that read, decode, describe and store a folder's files."""
    times = []

    def progress(stage, step, done, total):
        if step == "decode":
            times.append(clock())
            if done == total:
                raise Ingested

    with tempfile.TemporaryDirectory() as store:
        options |= {"features": features, "set": {"hf.model": arguments.model}}
        with suppress(Ingested):
            build_index(files[0].parent, store, progress=progress, **options)
        segments = (path.parent.relative_to(store) for path in Path(store).glob("segments/*/manifest.json"))
        assert sum(Segment(open_files(store), str(path)).manifest.rows for path in segments) == len(files)
    return len(files) / (times[-1] - times[0])


def rate(work, files, clock):
    began = clock()
    work(files)
    return len(files) / (clock() - began)


def best_rates(works, turns):
    """Return the best rate of each work. They take turns, so that a slow spell of the machine falls on all."""
    return np.max([[work() for work in works] for _ in range(turns)], axis=0)


def row(work, peer, ours, theirs):
    return work, peer, f"{ours:,.1f}/s", f"{theirs:,.1f}/s", f"{ours / theirs:.2f}×"


def small_bytes(path, draft=True):
    """Decode a file to the square that `dino` sees, as quickly as Pillow can."""
    with Image.open(path) as image:
        if draft:
            image.draft("RGB", (SHORT_SIDE, SHORT_SIDE))
        width, height = (side * SHORT_SIDE // min(image.size) for side in image.size)
        image = image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
    left = (width - SIDE) // 2
    top = (height - SIDE) // 2
    return np.array(image.crop((left, top, left + SIDE, top + SIDE)))


def forward_pass(arguments, device):
    """Return transformers' DINOv2 as a function of a batch of bytes, in the device's quickest type."""
    import torch
    import transformers

    from lsml_dask.features.hardware import half_type

    dtype = half_type(torch.device(device)) or torch.float32
    model = transformers.AutoModel.from_pretrained(arguments.model, dtype=dtype).to(device).eval()
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device) * 255

    @torch.inference_mode()
    def forward(batch):
        pixels = (torch.as_tensor(batch).to(device, non_blocking=True) - mean) / deviation
        return model(pixels.permute(0, 3, 1, 2).to(dtype)).pooler_output.float().cpu()

    return forward


def model_ingest(arguments):
    paths = datasets.corel_files(arguments.data)[0]
    yield HEADER
    with tempfile.TemporaryDirectory() as folder, one_core():
        forward = forward_pass(arguments, "cpu")

        def plain_loop(files):
            for start in range(0, len(files), 16):
                forward(np.stack([small_bytes(path) for path in files[start : start + 16]]))

        small = linked(paths[::7], Path(folder, "small"), 128)
        large = linked(camera_files(paths, Path(folder, "made"), 8), Path(folder, "large"), 64)
        ours = partial(ingest_rate, arguments=arguments, clock=processor_seconds, workers=0, chunk_size=128)
        peer = partial(rate, plain_loop, clock=processor_seconds)
        photo, dino, plain, photo_large, plain_large = best_rates(
            [
                partial(ours, small, "photo"),
                partial(ours, small, "dino"),
                partial(peer, small),
                partial(ours, large, "photo"),
                partial(peer, large),
            ],
            turns=4,
        )
    yield row("`photo`, Corel's files", "`dino`", photo, dino)
    yield row("`photo`, Corel's files", "decoding and the forward pass", photo, plain)
    yield row("`photo`, 12-megapixel JPEGs", "decoding and the forward pass", photo_large, plain_large)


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
    if not card_names():
        return
    paths = datasets.corel_files(arguments.data)[0]
    workers = usable_cores()
    yield HEADER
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


def details(paths, folder):
    """Save a random part of each picture, of 40% of its width and height, and yield its path."""
    rng = np.random.default_rng(0)
    for path in paths:
        with Image.open(path) as image:
            corner = rng.uniform(0, 0.6, 2) * image.size
            image.crop((*corner, *corner + 0.4 * np.array(image.size))).save(Path(folder, f"{path.stem}.png"))
        yield Path(folder, f"{path.stem}.png")


def model_quality(arguments):
    paths, labels = datasets.corel_files(arguments.data)
    settings = {"224 px, float32": {"size": None, "precision": None}, "98 px, bfloat16: `dino`": {}}
    yield "Setting", "Purity / mAP", "Details found"
    with tempfile.TemporaryDirectory() as folder:
        parts = list(details(paths[::4], folder))
        for name, changes in settings.items():
            extractor = extractor_for("dino", arguments, "auto", **changes)
            vectors = described(extractor, paths)
            found = np.mean((described(extractor, parts) @ vectors.T).argmax(axis=1) == np.arange(len(paths))[::4])
            yield name, "{:.3f} / {:.3f}".format(*scores(vectors, labels, taught_with())), f"{found:.0%}"


def model_agreement(arguments):
    import torch

    from lsml_dask.features.hardware import half_type

    paths = datasets.corel_files(arguments.data)[0]
    extractor = extractor_for("dino+look", arguments)
    with mock.patch.dict(os.environ, AVX2), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        reference = pool.submit(described, extractor, paths).result()
    devices = {"A CPU in bfloat16": "cpu"} if half_type(torch.device("cpu")) else {}
    devices |= {"A GPU": "cuda"} if card_names() else {}
    yield "Device", "Facet", "Mean cosine with a CPU's vector in float32", "Least"
    for name, device in devices.items():
        products = described(on_device(extractor, device), paths) * reference
        for facet, columns in zip(["`dino`", "`look`"], np.split(products, 2, axis=1), strict=True):
            yield name, facet, f"{columns.sum(axis=1).mean():.5f}", f"{columns.sum(axis=1).min():.5f}"


def add_arguments(parser):
    parser.add_argument("--model", default="facebook/dinov2-small", help="DINOv2-small, or a folder with a copy of it")


if __name__ == "__main__":
    main(__doc__, [model_ingest, model_gpu, model_quality, model_agreement], add_arguments)
