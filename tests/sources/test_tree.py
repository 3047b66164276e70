"""Listing in tasks gives what one walk over the folder would."""

import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.sources import files, pages, tree

NAMES = st.sampled_from(["a", "a-b", "a.b", "a0", "B", "é"])  # "-" and "." sort before "/", and "0" after


def make(folder, paths):
    for path in paths:
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).touch()


def listed(folder, workspace=None):
    listing = tree.list_folder(workspace or Workspace(Inline()), str(folder), [], os.devnull)
    return [name for name, _ in listing.folders()]


@given(st.sets(st.lists(NAMES, min_size=1, max_size=4).map(lambda names: "/".join(names) + ".jpg"), max_size=40))
def test_any_tree_is_listed_once_in_the_order_of_its_ids(monkeypatch, paths):
    monkeypatch.setattr(tree, "_FOLDERS_A_TASK", 2)
    for module in (files, pages):
        monkeypatch.setattr(module, "PAGE_ROWS", 5)
    with tempfile.TemporaryDirectory() as folder:
        make(folder, paths)
        assert listed(folder) == sorted(paths)


def test_many_folders_are_shared_among_tasks(tmp_path):
    make(tmp_path, paths := [f"{number:04d}/x.jpg" for number in range(1000)])
    tasks = []
    assert listed(tmp_path, Workspace(Inline(), progress=lambda step, _, total: tasks.append((step, total)))) == paths
    assert max(total for step, total in tasks if step == "list") >= 16


def test_a_folder_is_entered_once_and_by_its_real_path_if_it_has_one(tmp_path):
    make(tmp_path, ["in/z/1.jpg", "out/deep/2.jpg"])
    for name, target in {"a": "in/z", "b": "out", "c": "out/deep", "z/up": "in"}.items():
        (tmp_path / "in" / name).symlink_to(tmp_path / target)
    assert listed(tmp_path / "in") == ["b/deep/2.jpg", "z/1.jpg"]
