"""Ingest with pretrained models beside a plain torch loop on one core, and what `dino` gives up."""

import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import RATIOS, main, one_core, scores, taught_with
from lsml_dask import build_index
from lsml_dask.features.registry import on_device, parse_extractor
from lsml_dask.sources.images.decode import decode
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.segments import Segment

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
    yield RATIOS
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


def add_arguments(parser):
    parser.add_argument("--model", default="facebook/dinov2-small", help="DINOv2-small, or a folder with a copy of it")


if __name__ == "__main__":
    main(__doc__, [model_ingest, model_quality], add_arguments)
