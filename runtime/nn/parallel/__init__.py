"""Wrappers that spread a model's batches over processes."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.nn.parallel.data_parallel import DataParallel
from gradsmith.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]

_explain_absences(__name__)
