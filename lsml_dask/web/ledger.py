"""The judgements of one view, kept in step with the store."""

import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lsml_dask.storage import clicks
from lsml_dask.storage.clicks import Judgement, Pair, pair_of
from lsml_dask.storage.store import Store


def verdict_of(history: Sequence[Judgement]) -> bool | None:
    counted = clicks.in_force(history)
    return counted[-1].similar if counted else None


class Ledger:
    """Safe to share between threads. It holds only what it has read back from the store."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.RLock()
        self._log: list[Judgement] = []
        self._by_item: defaultdict[str, dict[str, list[Judgement]]] = defaultdict(dict)  # and then by partner
        self._verdicts: clicks.Judged = {}
        self.batches = 0

    def __len__(self) -> int:
        return len(self._verdicts)

    def verdict(self, a: str, b: str) -> bool | None:
        return self._verdicts.get(pair_of(a, b))

    def has_seen(self, a: str, b: str) -> bool:
        """Whether the pair was ever judged."""
        return b in self._by_item.get(a, {})

    def save(self, judgements: Sequence[Judgement]) -> None:
        self.read_up_to(clicks.save_batch(self._store, judgements))

    def read_up_to(self, last: int) -> None:
        with self._lock:
            for judgement in clicks.read_batches(self._store, self.batches + 1, last):
                if not isinstance(judgement, Judgement):
                    continue
                a, b = pair = pair_of(judgement.a, judgement.b)
                history = self._by_item[b][a] = self._by_item[a].setdefault(b, [])
                history.append(judgement)
                self._log.append(judgement)
                if (verdict := verdict_of(history)) is None:
                    self._verdicts.pop(pair, None)
                else:
                    self._verdicts[pair] = verdict
            self.batches = max(self.batches, last)

    def since(self, batch: int) -> list[Judgement]:
        """The last judgement of each pair that later batches touched, oldest first, with the verdict that stands."""
        with self._lock:
            last: dict[Pair, Judgement] = {}
            for judgement in self._after(batch):
                last.pop(pair := pair_of(judgement.a, judgement.b), None)
                last[pair] = judgement
            return [replace(judgement, similar=self._verdicts.get(pair)) for pair, judgement in last.items()]

    def has_news(self, batch: int) -> bool:
        """Whether later batches changed any verdict."""
        with self._lock:
            return any(self._is_new(own.a, own.b, batch) for own in self._after(batch))

    def on(self, item: str) -> dict[str, bool | None]:
        """The verdict on each partner that an item was ever judged against."""
        with self._lock:
            return {partner: self.verdict(item, partner) for partner in self._by_item.get(item, {})}

    def later(self, item: str, batch: int) -> dict[str, bool | None]:
        """The part of that which a generation built from these batches does not know."""
        with self._lock:
            return {partner: own for partner, own in self.on(item).items() if self._is_new(item, partner, batch)}

    def _after(self, batch: int) -> list[Judgement]:
        return self._log[bisect_right(self._log, batch, key=lambda own: own.batch) :]

    def _is_new(self, a: str, b: str, batch: int) -> bool:
        return self.verdict(a, b) != verdict_of([own for own in self._by_item[a][b] if own.batch <= batch])
