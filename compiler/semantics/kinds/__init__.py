"""One object for each kind of op. A new kind joins `KINDS`, and `LOWERINGS` in `lowering/kinds.py` says how it runs."""

from ..op import Kind
from .composite import Composite
from .fused import Pointwise, Rowwise
from .hand_written import Kernel, View
from .indexed import Indexed
from .reduction import Reduction

POINTWISE = Pointwise()
ROWWISE = Rowwise()
REDUCTION = Reduction()
VIEW = View()
KERNEL = Kernel()
COMPOSITE = Composite()
INDEXED = Indexed()

KINDS: dict[str, Kind] = {kind.name: kind for kind in (POINTWISE, ROWWISE, REDUCTION, VIEW, KERNEL, COMPOSITE, INDEXED)}
"""An entry that names no kind is of the first."""
