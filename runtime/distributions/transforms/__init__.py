"""Invertible functions of samples, with the logarithms of their Jacobians' determinants."""

from gradsmith.distributions.transforms._base import ComposeTransform, Transform, identity_transform
from gradsmith.distributions.transforms._base import _InverseTransform as _InverseTransform
from gradsmith.distributions.transforms._events import (
    CorrCholeskyTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    ReshapeTransform,
    SoftmaxTransform,
    StickBreakingTransform,
)
from gradsmith.distributions.transforms._pointwise import (
    AbsTransform,
    AffineTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    PowerTransform,
    SigmoidTransform,
    SoftplusTransform,
    TanhTransform,
)
from gradsmith.distributions.transforms._pointwise import _clipped_sigmoid as _clipped_sigmoid
from gradsmith.distributions.transforms._wrappers import CatTransform, IndependentTransform, StackTransform

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]

for _name in {*__all__, "_InverseTransform"} - {"identity_transform"}:
    globals()[_name].__module__ = __name__  # which is how pickles find them
