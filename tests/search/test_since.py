"""A site that applies each night's changes holds just what a whole export would give it."""

import pyarrow.parquet as pq

from lsml_dask.storage.store import Store
from tests.support import add_photos, index, name_of


class Site:
    def __init__(self, store, folder, lsml):
        self.store = store
        self.folder = folder
        self.lsml = lsml
        self.items, self.lists = self.fetch()
        self.generation = 1

    def fetch(self, *flags):
        """Return the rows of both files, by id."""
        tables = []
        for command, *more in (["export"], ["neighbors", "-k", 4]):
            ran = self.lsml(command, self.store, self.folder / "out.parquet", *more, *flags)
            assert ran.status == 0, ran.err
            tables.append(by_id := {})
            for row in pq.read_table(self.folder / "out.parquet").to_pylist():
                by_id.setdefault(row.pop("id"), []).append(row)
        return tables

    def catch_up(self):
        """Apply the changes as the docs say, and return how many items and lists they held."""
        items, lists = self.fetch("--since", self.generation)
        for name, (row,) in items.items():
            self.items[name] = None if row.pop("removed") else [row]
        self.lists |= {name: rows if rows[0]["rank"] else None for name, rows in lists.items()}
        self.generation = Store.open(self.store).generation().manifest.generation
        held = [{name: rows for name, rows in table.items() if rows} for table in (self.items, self.lists)]
        assert held == self.fetch()
        return len(items), len(lists)


def test_changes_stay_right_through_nights_a_rename_a_rollback_and_a_forget(photos, taught, tmp_path, lsml):
    site = Site(taught, tmp_path, lsml)
    (photos / name_of(29)).unlink()
    index(add_photos(photos, [40]), taught, no_refit=True)
    items, lists = site.catch_up()
    assert items == 2 and lists < 20

    (photos / name_of(0)).rename(photos / "renamed.png")
    index(photos, taught, no_refit=True)
    assert site.catch_up()[0] == 2

    lsml("rollback", taught, 1)
    assert site.catch_up()[0] == 4

    forgotten = site.lists[name_of(5)][0]["neighbor_id"]
    assert lsml("forget", taught, forgotten).status == 0
    assert "delete them from your copy" in lsml("export", taught, tmp_path / "out.csv", "--since", 1).err
    site.items[forgotten] = site.lists[forgotten] = None
    assert site.catch_up()[0] == 0

    index(photos, taught, no_refit=True)
    site.catch_up()
    index(add_photos(photos, [41]), taught, no_refit=True)
    items, lists = site.catch_up()
    assert items == 1 and lists < 20


def test_a_column_named_removed_does_not_say_what_was_removed(photos, store, tmp_path, lsml):
    (tmp_path / "m.csv").write_text("id,removed\n" + "".join(f"{name_of(n)},yes\n" for n in (0, 40)))
    index(photos, store, metadata=tmp_path / "m.csv", method="none")
    (photos / name_of(0)).unlink()
    index(add_photos(photos, [40]), store, no_refit=True)
    lsml("export", store, tmp_path / "out.parquet", "--since", 1, "--column", "removed")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.column_names == ["id", "embedding", "metadata_removed", "removed"]
    assert table.select(["id", "removed"]).to_pydict() == {"id": [name_of(40), name_of(0)], "removed": [False, True]}
