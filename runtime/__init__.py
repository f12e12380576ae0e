"""gradsmith: a code-generating autograd compiler with PyTorch's API."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._version import __version__ as __version__

try:
    from . import _startup as _startup  # isort: skip
    from ._api import *  # noqa: F403
    from ._ops import *  # noqa: F403

    from . import autograd as autograd, cuda as cuda, nn as nn, optim as optim, random as random  # isort: skip
    from . import func as func, utils as utils  # isort: skip
except Exception as _error:
    # `gradsmith build` lives under this package, and has to start while the extension is missing, stale or broken.
    _cause = _error
    if not _TYPE_CHECKING:

        def __getattr__(name: str) -> object:
            if name.startswith("_") or name in ("compiler", "templates"):
                raise AttributeError(name)
            raise ImportError(f"gradsmith did not load: {_cause}. In a checkout, run `gradsmith build`.") from _cause
