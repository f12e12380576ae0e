"""Linear algebra, on batches of matrices."""

from gradsmith._ops import matmul
from gradsmith.linalg._factorisations import LinAlgError, cholesky, cholesky_ex, eigh, eigvalsh, qr, svd, svdvals
from gradsmith.linalg._norms import cond, matrix_norm, norm, vector_norm
from gradsmith.linalg._products import cross, diagonal, matrix_exp, matrix_power, multi_dot, vander, vecdot
from gradsmith.linalg._solving import (
    det,
    inv,
    inv_ex,
    lstsq,
    matrix_rank,
    pinv,
    slogdet,
    solve,
    solve_ex,
    solve_triangular,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "inv_ex",
    "lstsq",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "vander",
    "vecdot",
    "vector_norm",
]
