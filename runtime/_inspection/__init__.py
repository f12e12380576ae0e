"""Ways to look at a graph and at a backward pass."""

from .graph import graph
from .trace import trace
from .why_no_grad import why_no_grad

__all__ = ["graph", "trace", "why_no_grad"]
