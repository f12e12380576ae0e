"""Python's `multiprocessing`. A tensor that it sends is copied, unless `share_memory_` was called on it."""

from multiprocessing import *  # noqa: F403

from gradsmith._absences import explain_absences

explain_absences(__name__)
