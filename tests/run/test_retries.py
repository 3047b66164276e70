"""A stage is tried again after a fault that may pass, and after no other."""

import errno

import pytest

from lsml_dask.run import stages
from lsml_dask.storage.disk import Disk
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import index, matrix


@pytest.fixture
def failing_write(monkeypatch):
    """Make the disk fail once, as a share does that is away, at the first file whose key has these words."""
    monkeypatch.setattr(stages, "RETRY_DELAYS", [0, 0])
    write = Disk.write

    def arrange(words, number):
        faults = [OSError(number, "the share is away")]

        def flaky(self, key, *arguments, **options):
            if words in key and faults:
                raise faults.pop()
            write(self, key, *arguments, **options)

        monkeypatch.setattr(Disk, "write", flaky)

    return arrange


@pytest.mark.parametrize("words", ["/descriptors/", "/embeddings/", "commits/"])
def test_a_passing_fault_costs_one_more_try_and_changes_no_result(
    photos, store, tmp_path, failing_write, words, caplog
):
    index(photos, tmp_path / "undisturbed")
    failing_write(words, errno.ESTALE)
    assert index(photos, store).generation == 1 and "tried again" in caplog.text
    assert verify(Store.open(store)).ok and (matrix(store) == matrix(tmp_path / "undisturbed")).all()


def test_a_full_disk_is_not_tried_again(photos, store, failing_write):
    failing_write("/embeddings/", errno.ENOSPC)
    with pytest.raises(OSError, match="the share is away"):
        index(photos, store)
