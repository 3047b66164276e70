"""One open generation, with everything that the routes keep for it."""

from functools import lru_cache
from hashlib import blake2b

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.ids import keys_of
from lsml_dask.index.finding import Finder
from lsml_dask.search.blind import BlindCheck
from lsml_dask.search.browsing import Browser
from lsml_dask.search.kinds import Kinds
from lsml_dask.search.pictures import Pictures
from lsml_dask.search.questions import Questions
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage.clicks import Entry
from lsml_dask.storage.store import Store
from lsml_dask.web.ledger import Ledger

TILE_SIDE = 256

_CACHED_TILES = 2048


def digest(*names: str) -> str:
    """Make a short name that gives away nothing of the names that it stands for."""
    return blake2b("\0".join(names).encode(errors="surrogatepass"), digest_size=8).hexdigest()


class Snapshot:
    """A request takes one snapshot, and so never mixes two generations. Making one reads only the manifest."""

    def __init__(self, store: Store, path: str, ledger: Ledger) -> None:
        generation = store.at(path)
        self._store = store
        self._finder = Finder(generation)
        self.path = path
        self.ledger = ledger
        self.manifest = generation.manifest
        self.generation = self.manifest.generation
        self.stamp = digest(store.url, path)  # which no other generation of any store has
        self.searcher = Searcher(generation)
        self.browser = Browser(self.searcher)
        self.questions = Questions(self.searcher)
        self.kinds = Kinds(generation)
        self.pictures = Pictures(generation)
        self.tile = lru_cache(_CACHED_TILES)(self._tile)
        self.blind_check = lru_cache(2)(self._blind_check)

    @property
    def published_batches(self) -> int:
        """How many batches of the page the generation's own results obey."""
        return self.manifest.published.batches

    @property
    def learned_batches(self) -> int:
        """How many batches of the page its fit has learned from."""
        return self.manifest.feedback.batches

    def _tile(self, row: int) -> bytes:
        return self.pictures.original(row, TILE_SIDE)

    def searcher_of(self, number: int) -> Searcher:
        """Open this or another generation of the view."""
        return self.searcher if number == self.generation else Searcher(self._store.generation(number))

    def _blind_check(self, one: int, other: int) -> BlindCheck:
        return BlindCheck(self.searcher_of(one), self.searcher_of(other))

    def known(self, names: list[str]) -> tuple[list[str], Array]:
        """Pick the names that mean an item of this generation, today or before a rename, and give their rows too."""
        rows = np.array([self._finder.row(name) for name in names], np.int32)
        return [name for name, row in zip(names, rows, strict=True) if row >= 0], rows[rows >= 0]

    def renamed(self, entries: list[Entry]) -> list[Entry]:
        """Give entries the ids that their items have in this generation."""
        generation = self.searcher.generation
        if not entries or not generation.aliases:
            return entries
        names = [name for entry in entries for name in entry.ids]
        times = np.array([entry.time for entry in entries for _ in entry.ids])
        rows = generation.rows_once_called(keys_of(names), times)
        found = np.flatnonzero(rows >= 0)
        for at, today in zip(found.tolist(), self.searcher.ids(rows[found]), strict=True):
            names[at] = today
        in_order = iter(names)
        return [entry.renamed({name: next(in_order) for name in entry.ids}) for entry in entries]
