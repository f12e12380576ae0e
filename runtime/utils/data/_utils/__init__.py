"""The private paths from which data pipelines import."""

from . import collate as collate
from . import worker as worker
