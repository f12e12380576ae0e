"""Differentiation as a transform of functions. The transforms nest, and work inside ordinary autograd."""

from gradsmith._compat.absences import explain_absences

from ._functional_call import functional_call
from ._grad import grad, grad_and_value
from ._jvp import jvp
from ._vjp import vjp

__all__ = ["functional_call", "grad", "grad_and_value", "jvp", "vjp"]

explain_absences(__name__)
