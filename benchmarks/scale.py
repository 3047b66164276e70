"""Memory and growth of the command on millions of items. It needs about 85 GB of temporary disk."""

import shutil
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from benchmarks import datasets, recording
from benchmarks.harness import (
    CAPPED,
    FIRST_RELEASE,
    first_release,
    learn,
    main,
    pair,
    scores,
    taught_with,
    watched,
    write_rows,
)
from lsml_dask.evaluate import sample_labels, sample_pairs
from lsml_dask.neighbors import space
from lsml_dask.settings import GraphOptions

HEADER = "Work", "Time", "Largest process", "Details"
SMALL, LARGE = 400_000, 4_000_000


def stages(run):
    return ", ".join(f"{name} {seconds:.0f}" for name, seconds in run.json["seconds"].items())


def gigabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e9


class Collection:
    """Vectors of the easy set in a folder, with a few labels."""

    def __init__(self, folder, count, labels_a_class=300):
        self.source, self.store, self.log = (Path(folder, name) for name in (f"{count}.npy", "store", "steps.json"))
        self.labels = datasets.mixed_fashion(self.source, count)
        few = sample_labels(self.labels, labels_a_class)
        self.taught = write_rows(Path(folder, "few.csv"), "id,label", ((n, few[n]) for n in np.flatnonzero(few >= 0)))

    def index(self, *flags, store=None, **options):
        """From nothing."""
        shutil.rmtree(self.store, ignore_errors=True)
        taught = "--labels", self.taught, "--method", "lsml"
        return watched("index", self.source, "--store", store or self.store, *taught, "--json", *flags, **options)

    def recorded(self, *flags):
        return self.index(*flags, program=recording.program(self.log)), recording.read(self.log)


def indexed(name, run, store):
    return (
        name,
        f"{run.seconds:.0f} s",
        run.peak,
        f"{stages(run)}; {run.json['tasks']} tasks; "
        f"{run.bytes_read / 1e9:.1f} GB read; store {gigabytes(store):.2f} GB",
    )


@cache
def this_release():
    """The rows of `growth`, its two runs, and the steps of the larger."""
    rows, runs = [], []
    with tempfile.TemporaryDirectory() as folder:
        for count in (SMALL, LARGE):
            run, steps = (own := Collection(folder, count)).recorded(*CAPPED)
            runs.append(run)
            rows.append(indexed(f"LSML, {count:,} vectors, 3,000 labels", run, own.store))
        truth = write_rows(Path(folder, "truth.csv"), "id,label", enumerate(own.labels))
        run = watched("evaluate", own.store, "--labels", truth, "--json")
        found = "; ".join(f"{at} {pair(run.json[at][n] for n in ('purity@20', 'map'))}" for at in ("before", "after"))
        rows.append((f"`evaluate` on the {LARGE:,}, all labelled", f"{run.seconds:.0f} s", run.peak, found))
        run = watched("verify", own.store)
        rows.append((f"`verify` on the {LARGE:,}", f"{run.seconds:.0f} s", run.peak, ""))
    return rows, runs, steps


def growth(arguments):
    yield HEADER
    yield from this_release()[0]


def limits(arguments):
    _, new, steps = this_release()
    with tempfile.TemporaryDirectory() as folder, first_release() as code:
        counts = 20_000, SMALL, LARGE  # the first compiles its kernels
        old = [Collection(folder, count).index(*CAPPED, cwd=code) for count in counts][1:]

    def both(measure):
        return (measure(*runs) for runs in (old, new))

    def client_share(small, large):
        return f"{(large.client_seconds - small.client_seconds) / (large.cpu_seconds - small.cpu_seconds):.1%}"

    def client_bytes(small, large):
        return f"{(large.client_bytes - small.client_bytes) / (LARGE - SMALL):.0f} B"

    yield f"From {SMALL:,} to {LARGE:,} vectors", f"`{FIRST_RELEASE}`", "Now", "Must, aim"
    yield "The client's share of the added CPU time, with its scheduler", *both(client_share), "3%, 1%"
    yield "The client's memory for each added item", *both(client_bytes), "24 B, none"
    chain, busy = map(recording.longest_chain, zip(*((step.tasks, step.busy) for step in steps), strict=True))
    yield "The longest chain of task times, of their sum", "", f"{chain:.1%}", "3%, 1%"
    yield "The same, of the tasks' processor times", "", f"{busy:.1%}", ""
    before, now = old[1].seconds, new[1].seconds
    yield "The whole larger run", f"{before:.0f} s", f"{now:.0f} s, {before / now:.2f}× as fast", "1.4×, 2×"
    yield "Bytes read for each item", *both(lambda _, large: f"{large.bytes_read / LARGE / 1e3:.1f} kB"), "9 kB, 4 kB"
    yield "The time of ten times the items", *both(lambda small, large: f"{large.seconds / small.seconds:.1f}×"), "12×"
    yield "The largest process", *both(lambda _, large: large.peak), "1 GiB"


def projection(arguments):
    _, (_, run), steps = this_release()
    runs = steps, [step.scaled(25) for step in steps]
    yield "Workers", "4 million, replayed", "100 million, extrapolated"
    for count in (1, 2, 16, 128, 1024):
        seconds = [(recording.replay(own, count), recording.replay(own, 1)) for own in runs]
        cells = [f"{own:,.0f} s" + f", {alone / own:.0f}× one worker" * (count > 2) for own, alone in seconds]
        yield f"{count:,}", cells[0] + f" (measured: {run.working_seconds:.0f} s)" * (count == 2), cells[1]


def workers(arguments):
    """The median of three runs each, taken in turn. Each is also foretold from the tasks of the other."""
    with tempfile.TemporaryDirectory() as folder:
        own, runs = Collection(folder, SMALL), {1: [], 2: []}
        for count in 3 * [1, 2]:
            runs[count].append(own.recorded("--workers", count))
        many = Collection(folder, SMALL, 3000).index("--workers", 2)
    (one, by_one), (two, by_two) = (sorted(own, key=lambda run: run[0].working_seconds)[1] for own in runs.values())
    yield f"{SMALL:,} vectors", "Measured", "Replayed from one worker's tasks", "Replayed from two workers' tasks"
    for count, name, run in ((1, "One worker", one), (2, "Two workers", two)):
        yield name, f"{run.working_seconds:.1f} s", *(f"{recording.replay(s, count):.1f} s" for s in (by_one, by_two))
    yield "Two against one", f"{one.working_seconds / two.working_seconds:.2f}×", "", ""
    yield "Two workers, with 30,000 labels and not 3,000", f"{many.working_seconds:.1f} s", "", ""


def regions(arguments):
    vectors, labels = datasets.fashion()
    taught = taught_with(sample_labels(labels, 300))
    yield "Fashion-MNIST (60,000), 3,000 labels", "Purity@20 / mAP"
    for name, rows in (("One region", 60_000), ("Regions of 8,192", 8192), ("Regions of 1,024", 1024)):
        yield name, pair(scores(learn(vectors, taught, "lsml", GraphOptions(region_rows=rows))[0], labels, taught))


def reranked(arguments):
    """Each set goes both ways, whatever its size."""
    with tempfile.TemporaryDirectory() as folder:
        easy, hard = Path(folder, "easy.npy"), Path(folder, "hard.npy")
        labels = datasets.mixed_fashion(easy, SMALL), datasets.noisy_cifar(arguments.data, hard, 200_000)
        faces, people = datasets.stack(arguments.data, "pie")
        sets = {
            f"The easy set ({SMALL:,})": (np.load(easy), labels[0], 300),
            "The hard set (200,000), in 60 components": (datasets.reduced(np.load(hard)), labels[1], 300),
            "Fashion-MNIST (60,000)": (*datasets.fashion(), 300),
            "PIE (11,554)": (datasets.reduced(faces), people, 30),
        }
    yield "Purity@20 / mAP", "Labels a class", "A new search", "Ranked anew"
    for name, (vectors, truth, count) in sets.items():
        taught, found = taught_with(sample_labels(truth, count)), []
        for large_from in (np.inf, 0):
            with patch.object(space, "_LARGE_FROM", large_from):
                found.append(pair(scores(learn(vectors, taught, "lsml")[0], truth, taught, most=500)))
        yield name, str(count), *found


def largest(arguments, count=30_000_000):
    yield *HEADER, "The disk at its fullest"
    with tempfile.TemporaryDirectory() as folder:
        run = (own := Collection(folder, count)).index(*CAPPED)
        disk = f"{run.disk_bytes / 1e9:.0f} GB, with the store and without the source"
        yield *indexed(f"LSML, {count:,} vectors, 3,000 labels", run, own.store), disk


def smooth_metric(arguments, count=250_000):
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        source, store = Path(folder, "images.npy"), Path(folder, "store")
        datasets.shifted_fashion(count, np.lib.format.open_memmap(source, "w+", "u1", (count, 32, 32))).flush()
        pairs = write_rows(
            Path(folder, "pairs.csv"), "a,b", sample_pairs(np.resize(datasets.fashion_images()[1], count), 3000)
        )
        run = watched("index", source, "--store", store, "--pairs", pairs, "--method", "2dsml", "--json", *CAPPED)
        yield indexed(f"2DSML, {count:,} images of 32×32", run, store)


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
    main(__doc__, [growth, projection, limits, workers, regions, reranked, largest, smooth_metric, files])
