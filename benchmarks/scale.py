"""Memory and growth of the command on millions of items. It needs about 45 GB of temporary disk."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import CAPPED, main, watched, write_rows
from lsml_dask.evaluate import sample_labels, sample_pairs

HEADER = "Work", "Time", "Largest process", "Details"


def stages(run):
    return ", ".join(f"{name} {seconds:.0f}" for name, seconds in run.json["seconds"].items())


def gigabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e9


def vectors(folder, count, labels_a_class=300):
    """A source, its true labels, and the arguments that index it."""
    source = Path(folder, f"{count}.npy")
    labels = datasets.mixed_fashion(source, count)
    few = sample_labels(labels, labels_a_class)
    taught = write_rows(Path(folder, "labels.csv"), "id,label", ((row, few[row]) for row in np.flatnonzero(few >= 0)))
    shutil.rmtree(store := Path(folder, "store"), ignore_errors=True)
    return labels, ("index", source, "--store", store, "--labels", taught, "--method", "lsml", "--json")


def indexed(name, run, store):
    return (
        name,
        f"{run.seconds:.0f} s",
        run.peak,
        f"{stages(run)}; {run.json['tasks']} tasks; "
        f"{run.bytes_read / 1e9:.1f} GB read; store {gigabytes(store):.2f} GB",
    )


def growth(arguments):
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        store, runs = Path(folder, "store"), []
        for count in (400_000, 4_000_000):
            labels, command = vectors(folder, count)
            runs.append(watched(*command, *CAPPED))
            yield indexed(f"LSML, {count:,} vectors, 3,000 labels", runs[-1], store)
        small, large = runs
        yield (
            "Ten times the items",
            f"{large.seconds / small.seconds:.1f}×",
            "",
            f"{large.bytes_read / small.bytes_read:.1f}× the bytes read, "
            f"{large.json['tasks'] / small.json['tasks']:.1f}× the tasks",
        )
        run = watched(
            "evaluate",
            store,
            "--labels",
            write_rows(Path(folder, "truth.csv"), "id,label", enumerate(labels)),
            "--json",
        )
        quality = "; ".join(
            f"{when} {run.json[when]['purity@20']:.3f} / {run.json[when]['map']:.3f}" for when in ("before", "after")
        )
        yield "`evaluate` on the 4,000,000, all labelled", f"{run.seconds:.0f} s", run.peak, quality
        run = watched("verify", store)
        yield "`verify` on the 4,000,000", f"{run.seconds:.0f} s", run.peak, ""


def working_seconds(run):
    return sum(run.json["seconds"].values()) - run.json["seconds"]["startup"]


def workers(arguments):
    """The median of three runs each, taken in turn."""
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        command, runs = vectors(folder, 400_000)[1], {1: [], 2: []}
        for count in 3 * [1, 2]:
            shutil.rmtree(Path(folder, "store"), ignore_errors=True)
            runs[count].append(watched(*command, "--workers", count))
    one, two = (sorted(own, key=working_seconds)[1] for own in runs.values())
    for name, run in (("one worker", one), ("two workers", two)):
        yield f"400,000 vectors, {name}", f"{run.seconds:.0f} s", run.peak, stages(run)
    ratio, whole = working_seconds(one) / working_seconds(two), one.seconds / two.seconds
    yield "Two workers against one", f"{ratio:.2f}×", "", f"start-up aside; {whole:.2f}× for the whole command"
    with tempfile.TemporaryDirectory() as folder:
        run = watched(*vectors(folder, 400_000, 3000)[1], "--workers", 2)
    yield "Two workers, with 30,000 labels and not 3,000", f"{run.seconds:.0f} s", run.peak, stages(run)


def smooth_metric(arguments):
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        source, store = Path(folder, "images.npy"), Path(folder, "store")
        datasets.shifted_fashion(1_000_000, np.lib.format.open_memmap(source, "w+", "u1", (1_000_000, 32, 32))).flush()
        pairs = write_rows(
            Path(folder, "pairs.csv"), "a,b", sample_pairs(np.resize(datasets.fashion_images()[1], 1_000_000), 3000)
        )
        run = watched("index", source, "--store", store, "--pairs", pairs, "--method", "2dsml", "--json", *CAPPED)
        yield indexed("2DSML, 1,000,000 images of 32×32", run, store)


def files(arguments):
    """Small crops of the Corel pictures, all different."""
    yield HEADER
    pictures, rng = (
        [Image.open(path).reduce(2) for path in datasets.corel_files(arguments.data)[0]],
        np.random.default_rng(0),
    )
    with tempfile.TemporaryDirectory() as folder:
        source, store = Path(folder, "photos"), Path(folder, "store")
        for number, picture in enumerate(pictures):
            Path(source, str(number)).mkdir(parents=True)
            for crop, (x, y) in enumerate(rng.integers(0, 64, (200, 2)).tolist()):
                picture.crop((x, y, x + 64, y + 64)).save(Path(source, str(number), f"{crop}.jpg"))
        command = "index", source, "--store", store, "--json", *CAPPED
        yield indexed("200,000 files of 64×64, CCV", watched(*command), store)
        run = watched(*command)
        yield "The same again, with nothing new", f"{run.seconds:.0f} s", run.peak, stages(run)


if __name__ == "__main__":
    main(__doc__, [growth, workers, smooth_metric, files])
