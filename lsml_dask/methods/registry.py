"""Every method that `--method` can name."""

from lsml_dask.methods.baselines.method import LLMA, LMNN
from lsml_dask.methods.contrastive.method import CONTRASTIVE
from lsml_dask.methods.lsml.method import KERNEL_LSML, LSML, LSML_PAPER
from lsml_dask.methods.method import Method
from lsml_dask.methods.rca.method import KERNEL_RCA, RCA, WEIGHTED_RCA
from lsml_dask.methods.smooth2d.method import LRML, MAHALANOBIS, S3ML, SDML, TWO_DSML

METHODS: dict[str, Method] = {
    "lsml": LSML,
    "lsml-paper": LSML_PAPER,
    "kernel-lsml": KERNEL_LSML,
    "contrastive": CONTRASTIVE,
    "2dsml": TWO_DSML,
    "lrml": LRML,
    "sdml": SDML,
    "s3ml": S3ML,
    "mahalanobis": MAHALANOBIS,
    "rca": RCA,
    "weighted-rca": WEIGHTED_RCA,
    "kernel-rca": KERNEL_RCA,
    "lmnn": LMNN,
    "llma": LLMA,
}
