"""Find one item by its id, reading only the chunks that could hold its key."""

from functools import cached_property

from lsml_dask.arrays import Array
from lsml_dask.ids import Lookup, escape, keys_of, respelt
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def spellings(name: str, root: str) -> list[str]:
    """What a user may have meant, in order of preference."""
    return list(dict.fromkeys([name, escape(name), respelt(name, root)]))


class Finder:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation

    @cached_property
    def _lookups(self) -> list[Lookup]:
        return [Lookup(*map(layer.cached, schema.LOOKUP)) for layer in self._generation.layers]

    def row(self, name: str) -> int:
        """Return the row of the item that has this id, or else of the one that had it last; or -1."""
        meant = keys_of(spellings(name, self._generation.manifest.root))
        if (row := self._first_found(meant)) < 0 and (aliases := self._generation.aliases):
            return self._first_found(aliases.last_bearer(meant))
        return row

    def _first_found(self, meant: Array) -> int:
        for keys in meant[:, None]:
            alike: dict[int, int] = {}
            for lookup in self._lookups:
                if (span := slice(*lookup.alike(keys)[:, 0].tolist())).stop > span.start:
                    rows = self._generation.slots.rows_of(lookup.rows[span])
                    found = zip(lookup.keys[span].tolist(), rows.tolist(), strict=True)
                    alike |= {key: row for key, row in found if row >= 0}
                if (key := int(keys[0])) in alike:
                    return alike[key]
            if len(alike) == 1:
                return alike.popitem()[1]
        return -1
