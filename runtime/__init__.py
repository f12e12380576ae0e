"""gradsmith: a code-generating autograd compiler with PyTorch's API."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._supported_python import refusal as _refusal
from ._version import __version__ as __version__

if _reason := _refusal():
    raise ImportError(_reason)

if _TYPE_CHECKING:
    from . import accelerator as accelerator
    from . import amp as amp
    from . import backends as backends
    from . import compiler as compiler
    from . import cpu as cpu
    from . import distributed as distributed
    from . import distributions as distributions
    from . import func as func
    from . import hub as hub
    from . import jit as jit
    from . import library as library
    from . import multiprocessing as multiprocessing
    from . import nn as nn
    from . import optim as optim
    from . import overrides as overrides
    from . import profiler as profiler
    from . import safetensors as safetensors
    from . import serialization as serialization
    from . import signal as signal
    from . import sparse as sparse
    from . import testing as testing
    from . import types as types
    from . import utils as utils
    from . import version as version
    from ._deferral.captured import capture as capture
    from ._deferral.explanation import explain as explain
    from ._functions._low_rank import pca_lowrank as pca_lowrank
    from ._functions._low_rank import svd_lowrank as svd_lowrank
    from ._run import replace_torch as replace_torch
    from .amp import GradScaler as GradScaler
    from .amp import autocast as autocast
    from .func import vmap as vmap
    from .nn.functional import conv1d as conv1d
    from .nn.functional import conv2d as conv2d
    from .nn.functional import conv3d as conv3d
    from .nn.functional import conv_transpose1d as conv_transpose1d
    from .nn.functional import conv_transpose2d as conv_transpose2d
    from .nn.functional import conv_transpose3d as conv_transpose3d
    from .nn.functional import cosine_similarity as cosine_similarity
    from .nn.functional import pairwise_distance as pairwise_distance
    from .nn.functional import pixel_shuffle as pixel_shuffle
    from .nn.functional import pixel_unshuffle as pixel_unshuffle
    from .serialization import load as load
    from .serialization import save as save
    from .sparse import sparse_coo_tensor as sparse_coo_tensor
    from .sparse import sparse_csc_tensor as sparse_csc_tensor
    from .sparse import sparse_csr_tensor as sparse_csr_tensor

try:
    from . import _startup as _startup  # isort: skip
    from ._api import *  # noqa: F403
    from ._ops import *  # noqa: F403

    from ._functions import *  # noqa: F403  # isort: skip
    from . import fft as fft, linalg as linalg, special as special  # isort: skip
    from . import autograd as autograd, cuda as cuda, random as random  # isort: skip
    from . import _namespace as _namespace  # isort: skip
except Exception as _error:
    # `gradsmith build` lives under this package, and has to start while the extension is missing, stale or broken.
    _cause = _error
    if not _TYPE_CHECKING:

        def __getattr__(name: str) -> object:
            if name.startswith("_") or name in ("compiler", "templates"):
                raise AttributeError(name)
            advice = "" if "GRADSMITH_" in str(_cause) else " In a checkout, run `gradsmith build`."
            raise ImportError(f"gradsmith did not load: {_cause}.{advice}") from _cause
