"""Dropout. Its masks come from PyTorch's stream, and the graph keeps one byte for each."""

from gradsmith import _ops
from gradsmith._tensor import Tensor


def _drop(
    input: Tensor, p: float, training: bool, inplace: bool, masked_dims: int | None, alpha: bool = False
) -> Tensor:
    """With `masked_dims`, only that many leading dimensions get masks of their own."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    if not training or p == 0 or not input.numel():
        return input
    if p == 1:
        return input.mul_(0) if inplace else input * 0
    like = input
    if masked_dims is not None:
        if input.ndim < 2:
            raise RuntimeError("Feature dropout requires at least 2 dimensions in the input")
        like = input.new_empty(input.shape[:masked_dims] + (1,) * (input.ndim - masked_dims))
    result = (_ops._alpha_dropout if alpha else _ops._scale_kept)(input, _ops._coin_flips(like, 1 - p), p)
    return input.copy_(result) if inplace else result


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability `p`, and scales the rest to keep the mean."""
    return _drop(input, p, training, inplace, None)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of sequences."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: Expected 2D or 3D input, but received a {input.ndim}D input")
    return _drop(input, p, training, inplace, input.ndim - 1)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of a batch of images."""
    return _drop(input, p, training, inplace, 2)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of volumes."""
    return _drop(input, p, training, inplace, 2 if input.ndim == 5 else 1)


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout that keeps a mean of 0 and a variance of 1, for use with `selu`."""
    return _drop(input, p, training, inplace, None, alpha=True)


def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _drop(input, p, training, inplace, 2, alpha=True)
