"""Whether marks choose what similar is about: archives with several notions, taught through real stores."""

import logging
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from benchmarks import archives, datasets
from benchmarks.harness import learn, main, pair, scores, taught_with
from lsml_dask import build_index, open_index
from lsml_dask.index.gathered import of_segments
from lsml_dask.search.questions import Questions
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

MAKERS = {"reprints": archives.reprints, "shop": archives.shop, "portraits": archives.portraits}
HEADER = "Archive and notion", "Feedback", "No feedback", "Smoothing alone", "`dino`", "`photo`", "Shares"


@dataclass(frozen=True)
class Archive:
    """Pictures with their classes by each notion, and a `photo` store of them that has had no feedback."""

    source: Path
    store: Path
    ids: tuple[str, ...]
    classes: dict
    scratch: Path

    def embedding(self, store):
        index = open_index(store)
        row_of = {name: row for row, name in enumerate(index.ids[:].tolist())}
        return index.embeddings[:][[row_of[name] for name in self.ids]]

    @cached_property
    def plain(self):
        return self.embedding(self.store)

    @cached_property
    def smoothed(self):
        return learn(self.plain, taught_with(), "lsml")[0]

    def top_tens(self, seed, queries):
        """Return the pairs of rows that the first ten results of random queries make."""
        asked = np.random.default_rng(seed).choice(self.ids, queries, replace=False).tolist()
        lists = open_index(self.store).query_batch(ids=asked, k=10)
        return self._rows(
            (query, [result.id for result in results]) for query, results in zip(asked, lists, strict=True)
        )

    def questions(self, seed):
        """Return the pairs of rows that Teach offers for its first five items."""
        return self._rows(Questions(Searcher(Store.open(self.store).generation())).ask(5, {}, seed))

    def _rows(self, lists):
        return np.array([(self.ids.index(query), self.ids.index(other)) for query, others in lists for other in others])

    def taught(self, features, pairs, verdicts):
        """Fit a copy of the store afresh on these marks. Return its embedding and its shares."""
        store = self.scratch / f"{self.store.stem}-{features}"
        if not store.exists():
            shutil.copytree(self.store, store)
        marks = [(self.ids[a], self.ids[b], int(verdict)) for (a, b), verdict in zip(pairs, verdicts, strict=True)]
        options = {"refit": "always", "allow_removal": True, "workers": 0}
        outcome = build_index(self.source, store, features=features, pairs=marks, **options)
        return self.embedding(store), list(outcome.shares.values())


JUDGES = {  # what each is shown, and the share of its verdicts that is wrong
    "100 clicks": (lambda archive, seed: archive.top_tens(seed, 10), 0),
    "30 answers in Teach": (lambda archive, seed: archive.questions(seed), 0),
    "600 clicks, a tenth wrong": (lambda archive, seed: archive.top_tens(seed, 60), 0.1),
    "600 coin flips": (lambda archive, seed: archive.top_tens(seed, 60), 0.5),
}


@cache
def scratch():
    return tempfile.TemporaryDirectory()


@cache
def opened(data, folder, name, source=None):
    """Make and describe an archive, unless `folder` has it from an earlier run."""
    folder = folder or Path(scratch().name)
    if name == "corel":
        source = data / "corel1k"
        paths, subjects = datasets.corel_files(data)
        ids = [f"{path.parent.name}/{path.name}" for path in paths]
        classes = {"subject": subjects}
    else:
        source = source or folder / name
        if not source.exists():
            MAKERS[name](data, source)
        ids, classes = archives.notions_of(source)
    store = folder / f"{name}.lsml"
    if not store.exists():
        build_index(source, store, features="photo")
    return Archive(source, store, tuple(ids), classes, Path(scratch().name))


def row(title, archive, notion, judge, draws):
    """Teach `dino` and `photo` the same marks, and return their mean scores beside those of the controls."""
    shown, wrong = JUDGES[judge]
    classes = archive.classes[notion]
    results = []
    shares = []
    for seed in range(draws):
        pairs = shown(archive, seed)
        verdicts = np.equal(*classes[pairs].T) ^ (np.random.default_rng([seed, 1]).random(len(pairs)) < wrong)
        dino = archive.taught("dino", pairs, verdicts)[0]
        photo, learned = archive.taught("photo", pairs, verdicts)
        taught = taught_with(similar=pairs)
        results.append([scores(space, classes, taught) for space in (archive.plain, archive.smoothed, dino, photo)])
        shares.append(learned)
    mean_shares = " / ".join(f"{share:.0%}" for share in np.mean(shares, axis=0))
    return f"{title} by {notion}", judge, *map(pair, np.mean(results, axis=0)), mean_shares


def notions(arguments):
    yield HEADER
    name = "prints" if arguments.prints else "reprints"
    prints = opened(arguments.data, arguments.cache, name, arguments.prints)
    for notion, judges in (("process", list(JUDGES)[:3]), ("subject", JUDGES)):
        for judge in judges:
            yield row(name.title(), prints, notion, judge, arguments.draws)
    corel = opened(arguments.data, arguments.cache, "corel")
    for judge in list(JUDGES)[:3]:
        yield row("Corel", corel, "subject", judge, arguments.draws)


def other_notions(arguments):
    yield HEADER
    for name in MAKERS:
        archive = opened(arguments.data, arguments.cache, name)
        for notion in archive.classes:
            yield row(name.title(), archive, notion, "100 clicks", arguments.other_draws)


def widths(arguments):
    yield "Part of one store", "Full vectors", "60 axes", "The default width", "Axes"
    titles = {"Caltech-101": "caltech101-dino", "CIFAR-10": "cifar10-dino"}
    parts = [datasets.stack(arguments.data, name) for name in titles.values()]
    for name in ("corel", *MAKERS):
        generation = Store.open(opened(arguments.data, arguments.cache, name).store).generation()
        vectors = of_segments(generation, schema.DESCRIPTORS)[:][:, generation.manifest.recipe.columns["dino"]]
        parts.append((vectors, np.zeros(len(vectors), int)))
    vectors = np.vstack([part for part, _ in parts]).astype(np.float32)
    origins = np.repeat(np.arange(len(parts)), [len(part) for part, _ in parts])
    classes = np.concatenate([labels for _, labels in parts]) * len(parts) + origins
    build_index(vectors, store := Path(scratch().name, "mixed"), workers=0)
    default = open_index(store).embeddings[:]
    spaces = vectors, datasets.reduced(vectors), default
    for number, title in enumerate(titles):
        results = [scores(space, classes, taught_with(), origins == number, most=1000) for space in spaces]
        yield f"{title}, among {len(vectors):,}", *map(pair, results), default.shape[1]


def add_arguments(parser):
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--other-draws", type=int, default=3)
    parser.add_argument(
        "--prints", type=Path, help="a folder of pictures, whose FOLDER.csv has id, subject and process"
    )
    parser.add_argument("--cache", type=Path, help="a folder that keeps the archives and their stores between runs")


if __name__ == "__main__":
    logging.getLogger("lsml_dask").setLevel(logging.ERROR)
    main(__doc__, [notions, other_notions, widths], add_arguments, timed=False)
