"""The settings of `--features dino` beside those that it was chosen from, and beside a plain transformers loop."""

import json
import os
import shutil
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import RATIOS, best_in_turn, main, one_core, scores, taught_with
from benchmarks.ingest import copies
from lsml_dask import build_index
from lsml_dask.features.preprocessing import at_size
from lsml_dask.features.pretrained import PREPROCESSOR, image_settings
from lsml_dask.features.registry import parse_extractor
from lsml_dask.sources.images.decode import decode

AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
WHOLE, FLOAT32 = "224 px, float32: `hf:facebook/dinov2-small`", "98 px, float32"
SIDE, BATCH = 98, 16


def dino(**changes):
    return parse_extractor("dino", {"hf": changes}).resolved(None)


def described(extractor, short_side, paths):
    return extractor.describe([decode(str(path), short_side) for path in paths])


def plain_loop():
    """As the model's card has it, but in batches and without gradients."""
    import torch
    import transformers

    folder = dino().files()[0].parent
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).eval()

    @torch.inference_mode()
    def describe(paths):
        inputs = processor(images=[Image.open(path).convert("RGB") for path in paths], return_tensors="pt")
        return torch.nn.functional.normalize(model(**inputs).pooler_output).numpy()

    return describe


def exports(folder):
    """The model at the preset's size for ONNX Runtime: as it is, and with that runtime's dynamic int8."""
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic

    source = dino().files()[0].parent
    settings = image_settings(source / PREPROCESSOR)
    Path(folder, PREPROCESSOR).write_text(json.dumps(settings | at_size(settings, SIDE)))
    shutil.copyfile(source / "config.json", Path(folder, "config.json"))
    whole, small = (str(Path(folder, f"{name}.onnx")) for name in ("float32", "int8"))
    names = {"input_names": ["pixels"], "output_names": ["tokens", "pooler_output"], "dynamic_axes": {"pixels": [0]}}
    with warnings.catch_warnings(action="ignore"):
        model = transformers.AutoModel.from_pretrained(source).eval()
        torch.onnx.export(model, (torch.zeros(2, 3, SIDE, SIDE),), whole, dynamo=False, **names)
        quantize_dynamic(whole, small, op_types_to_quantize=["MatMul"], per_channel=True)
    return {
        f"ONNX Runtime, {SIDE} px, {Path(path).stem}": parse_extractor(f"onnx:{path}", {}) for path in (whole, small)
    }


@contextmanager
def candidates():
    """Each takes paths, and gives unit vectors."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        extractors = {
            WHOLE: dino(size=None, precision=None),
            "168 px, bfloat16": dino(size=168),
            "112 px, bfloat16": dino(size=112),
            "**98 px, bfloat16: `dino`**": dino(),
            FLOAT32: dino(precision="float32"),
            "84 px, bfloat16": dino(size=84),
        }
        works = {name: partial(described, own, own.short_side) for name, own in extractors.items()}
        yield works | {
            name: partial(described, own.resolved(None), dino().short_side) for name, own in exports(folder).items()
        }


def in_batches(describe, paths):
    return np.concatenate([describe(paths[start : start + BATCH]) for start in range(0, len(paths), BATCH)])


def with_avx2(work, *arguments):
    """In a process whose libraries use nothing newer, as on a CPU that has no bfloat16."""
    with mock.patch.dict(os.environ, AVX2), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def details(paths, folder):
    """A random part of each picture, of 40% of its width and height."""
    rng = np.random.default_rng(0)
    for path in paths:
        with Image.open(path) as image:
            corner = rng.uniform(0, 0.6, 2) * image.size
            image.crop((*corner, *corner + 0.4 * np.array(image.size))).save(Path(folder, f"{path.stem}.png"))
        yield Path(folder, f"{path.stem}.png")


def nearest(vectors, count=10):
    return np.argsort(-vectors @ vectors.T)[:, 1 : count + 1]


def model_quality(arguments):
    paths, labels = datasets.corel_files(arguments.data)
    yield (
        "Setting",
        "Purity / mAP",
        "Of the ten nearest at 224 px",
        "Details found",
        f"Least cosine with {FLOAT32}",
    )
    with candidates() as works, tempfile.TemporaryDirectory() as folder:
        parts, originals = list(details(paths[::4], folder)), np.arange(len(paths))[::4]
        vectors = {name: in_batches(works[name], paths) for name in (WHOLE, FLOAT32)}
        for name, work in works.items():
            own = vectors[name] = vectors[name] if name in vectors else in_batches(work, paths)
            kept = np.mean([np.isin(*lists) for lists in zip(nearest(own), nearest(vectors[WHOLE]), strict=True)])
            found = np.mean((in_batches(work, parts) @ own.T).argmax(axis=1) == originals)
            cosine = f"{(own * vectors[FLOAT32]).sum(axis=1).min():.4f}" if f"{SIDE} px" in name else ""
            yield (
                name,
                "{:.3f} / {:.3f}".format(*scores(own, labels, taught_with())),
                f"{kept:.0%}",
                f"{found:.0%}",
                cosine,
            )


def model_agreement(arguments):
    paths = datasets.corel_files(arguments.data)[0]
    with np.load(arguments.data / "mnist.npz") as mnist, np.load(arguments.data / "pie.npz") as pie:
        sets = {
            "1,000 Corel photographs": [decode(str(path), dino().short_side) for path in paths],
            "200 MNIST digits": list(mnist["images"][:200]),
            "200 PIE faces": list(pie["images"][::58]),
        }
    yield "Pictures", "Mean cosine with an AVX2 worker's vector", "Least (must: 0.999)"
    for name, images in sets.items():
        cosines = (dino().describe(images) * with_avx2(dino().describe, images)).sum(axis=1)
        yield name, f"{cosines.mean():.5f}", f"{cosines.min():.5f}"


def model_choices(arguments):
    paths = datasets.corel_files(arguments.data)[0][::63]
    with one_core(), candidates() as ours:
        works = {"a plain transformers loop at 224 px": plain_loop()} | ours
        seconds = best_in_turn(*(partial(work, paths) for work in works.values()), repeats=4)
    yield "Setting", "Images a second", "Against the first"
    for name, own in zip(works, seconds, strict=True):
        yield name, f"{len(paths) / own:.1f}", f"{seconds[0] / own:.1f}×"


def rates(paths):
    """Of the ingest stage, the forward pass, and the plain loop. None includes loading the model."""
    from lsml_dask.features.dinov2 import Encoder

    with tempfile.TemporaryDirectory() as folder, one_core():
        extractor, plain, seconds = dino(), plain_loop(), []
        encoder = Encoder(extractor.files()[0].parent, extractor.size, extractor.precision)
        batches = np.random.default_rng(0).normal(size=(len(paths) // BATCH, BATCH, 3, SIDE, SIDE)).astype(np.float32)
        copies(paths, folder, 1)

        def ingest():
            with tempfile.TemporaryDirectory() as store:
                result = build_index(folder, store, features="dino", method="none", workers=0, chunk_size=len(paths))
            seconds.append(result.seconds["ingest"])

        _, *peers = best_in_turn(ingest, lambda: list(map(encoder, batches)), lambda: plain(paths[:BATCH]), repeats=3)
    return np.array([len(paths), len(paths), BATCH]) / [min(seconds), *peers]


def model_ingest(arguments):
    paths = datasets.corel_files(arguments.data)[0][::4][: 15 * BATCH]
    yield RATIOS
    for work, (ours, forward, plain) in {
        "`dino` ingest": rates(paths),
        "With AVX2 alone": with_avx2(rates, paths),
    }.items():
        for peer, rate, goal in [
            ("a plain transformers loop at 224 px", plain, "3.5×, 10×"),
            ("its own forward pass alone", forward, "0.85×, 0.95×"),
        ]:
            yield work, peer, f"{ours:.1f} images/s", f"{rate:.1f} images/s", f"{ours / rate:.2f}×", goal


if __name__ == "__main__":
    main(__doc__, [model_ingest, model_choices, model_quality, model_agreement])
