"""Where a result of PyTorch's op samples is not unique, or is one that gradsmith refuses."""

import operator

import scipy.special
import torch

REFUSED = {
    "chalf": "there is no complex32",
    "nn.functional.avg_pool1d": "of integers",
    "nn.functional.avg_pool2d": "of integers",
    "nn.functional.avg_pool3d": "of integers",
    "nn.functional.local_response_norm": "of integers",
    "nn.functional.batch_norm": "of an empty vector, which has no channels",
}

# PyTorch's result may lie in another order than ours, and is then never contiguous.
OTHER_LAYOUTS = {
    "channels stay last": """
        adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
        adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d max_unpool2d conv1d conv2d
        conv3d conv_transpose1d conv_transpose2d conv_transpose3d interpolate upsample_bilinear upsample_nearest pad
        pixel_shuffle channel_shuffle cat stack constant_pad_nd
    """,
    "it is column-major": """
        cholesky cholesky_ex cholesky_inverse cholesky_solve eigh inv inv_ex lstsq matrix_power qr solve solve_ex
        solve_triangular svd triangular_solve nonzero argwhere unravel_index eig geqrf householder_product ldl_factor
        ldl_factor_ex ldl_solve lu lu_factor lu_factor_ex lu_solve ormqr tensorinv svd_lowrank pca_lowrank
    """,
    "it follows a complex operand, or the order of the library's passes": """
        complex polar stft fft fft2 fftn hfft hfft2 hfftn ifft ifft2 ifftn ihfft ihfft2 ihfftn irfft irfft2 irfftn rfft
        rfft2 rfftn
    """,
    "it follows another operand": "__getitem__ __radd__ __rand__ __rmul__ __ror__ __rxor__ addr diff put",
    "the sample asks for channels_last, and the reference is not given it": "float",
}


def _from_scipy(name):
    def function(x):
        dtype = getattr(torch.special, f"bessel_{name}")(x).dtype
        return torch.as_tensor(getattr(scipy.special, name)(x.double().numpy()), dtype=dtype).contiguous()

    return function


def _scatter_through_a_view(input, src, size, stride, storage_offset=None):
    result = torch.as_strided_scatter(input.detach(), input.detach(), input.shape, input.stride()).copy_(input)
    result.as_strided(size, stride, storage_offset).copy_(src)
    return result


# What stands for PyTorch's function where that is wrong.
BETTER_REFERENCES = {
    # Beyond 5, its float64 results have only six digits.
    **{f"special.bessel_{name}": _from_scipy(name) for name in ("j0", "j1", "y0", "y1")},
    # It gives a gradient to the elements that were overwritten, and none to the rest.
    "as_strided_scatter": _scatter_through_a_view,
}

# Attributes, and a result that is compared as a dense tensor.
ON_EITHER_LIBRARY = {name: operator.attrgetter(name) for name in ("T", "H", "mT", "mH")}
ON_EITHER_LIBRARY["to_sparse"] = lambda x, *args: x.to_sparse(*args).to_dense()

# Its other samples have five million elements, and take over ten seconds.
MOST_ELEMENTS = {"grid_sampler_3d": 100_000}


def prepared(entry, input):
    """This entry promises a symmetric input, and its samples are not. PyTorch's gradient relies on the promise."""
    if entry.full_name == "linalg.pinv.hermitian":
        return (input + input.mH).detach().requires_grad_(input.requires_grad)
    return input


def _picked(input, indices, dim):
    """Any index of a tied element will do, so what it points to is compared."""
    input = input.detach()
    return input.gather(dim, indices if indices.ndim == input.ndim else indices.unsqueeze(dim))


def canonical(library, entry, results, args, keywords):
    """The part of the results that the maths determines."""
    name = entry.name.removeprefix("linalg.")
    if "empty" in name.split("_"):
        return results.detach().zero_()
    if name in ("resize_", "resize_as_"):
        return results.shape, results.flatten()[: args[0].numel()]
    if name in ("sort", "argsort", "topk", "kthvalue", "mode") and not keywords.get("stable"):
        position = 2 if name in ("topk", "kthvalue") else 1
        dim = args[position] if len(args) > position else keywords.get("dim", -1)
        indices = results if name == "argsort" else results[1]
        return None if name == "argsort" else results[0], indices.shape, indices.dtype, _picked(args[0], indices, dim)
    if name == "eigh":
        return results[0], results[1].abs()
    if name in ("eig", "eigvals"):
        values, vectors = results if name == "eig" else (results, None)
        order = (values.real + values.imag / 1000).argsort(-1)
        sizes = None if vectors is None else vectors.abs().gather(-1, order.unsqueeze(-2).expand(vectors.shape))
        return library.view_as_real(values.gather(-1, order)), sizes
    if name in ("svd_lowrank", "pca_lowrank"):
        return results[1], results[0] * results[1].unsqueeze(-2) @ results[2].mH
    if name == "svd":
        rank = results[1].shape[-1]
        right = results[2][..., :rank] if entry.name == "svd" else results[2][..., :rank, :]
        return [each.shape for each in results], results[0][..., :rank].abs(), results[1], right.abs()
    return results


# Under another dtype or vmap, these differ from PyTorch for a reason that is PyTorch's, or nobody's.
_TIES = "its unstable sort breaks ties another way, which moves the gradient"
_EXCLUDED_TIE = "it shares the gradient with a tied element of the input that include_self=False leaves out"
_NARROW = {
    "matrix_exp": "it gives NaN",
    "mode": _TIES,
    "msort": _TIES,
    "sort": _TIES,
    "nn.functional.poisson_nll_loss": "its gradient is NaN at a target of 0",
    "scatter_reduce": _EXCLUDED_TIE,
}
_POLES = dict.fromkeys(("polygamma", "special.polygamma"), "it is finite at the poles")
OTHERWISE_IN_FORM = {
    "bfloat16": _NARROW,
    "float16": _NARROW,
    "complex128": {"istft": "it gives no gradient to a window that it has padded"}
    | dict.fromkeys(("cholesky", "linalg.cholesky", "linalg.cholesky_ex"), "its gradient has an imaginary diagonal"),
    "int8": _POLES | {"nn.functional.margin_ranking_loss": "its intermediate results wrap round"},
    "int16": _POLES,
    "vmap": {},
}
