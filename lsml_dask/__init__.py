"""Re-index an image archive from a few labels or clicks.

The names in `__all__`, and those of `lsml_dask.evaluate`, are public. Each is imported on first use, so that
`lsml --help` and `lsml query` pay for no library that they do not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsml_dask.version import __version__ as __version__

if TYPE_CHECKING:
    from lsml_dask.errors import CommitConflict, DamagedStore, InputError, LsmlError
    from lsml_dask.estimators.contrastive import Contrastive
    from lsml_dask.estimators.distboost import DistBoost
    from lsml_dask.estimators.local import LLMA, LSML, KernelLSML
    from lsml_dask.estimators.metrics import LMNN, LRML, RCA, S3ML, SDML, KernelRCA, Mahalanobis, TwoDSML, WeightedRCA
    from lsml_dask.run.job import build_index
    from lsml_dask.search.index import open_index

_HOMES = {
    "errors": "CommitConflict DamagedStore InputError LsmlError",
    "estimators.contrastive": "Contrastive",
    "estimators.distboost": "DistBoost",
    "estimators.local": "LLMA LSML KernelLSML",
    "estimators.metrics": "LMNN LRML RCA S3ML SDML KernelRCA Mahalanobis TwoDSML WeightedRCA",
    "run.job": "build_index",
    "search.index": "open_index",
}

__all__ = [
    "LLMA",
    "LMNN",
    "LRML",
    "LSML",
    "RCA",
    "S3ML",
    "SDML",
    "CommitConflict",
    "Contrastive",
    "DamagedStore",
    "DistBoost",
    "InputError",
    "KernelLSML",
    "KernelRCA",
    "LsmlError",
    "Mahalanobis",
    "TwoDSML",
    "WeightedRCA",
    "build_index",
    "open_index",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
