"""Data sets, the order in which they are read, and batches of them."""

from gradsmith._compat.absences import explain_absences
from gradsmith._compat.stored_paths import restore_paths as _restore_paths
from gradsmith.utils.data._utils.collate import default_collate, default_convert
from gradsmith.utils.data._utils.worker import get_worker_info
from gradsmith.utils.data.dataloader import DataLoader
from gradsmith.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from gradsmith.utils.data.distributed import DistributedSampler
from gradsmith.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]

explain_absences(__name__)
_restore_paths()
