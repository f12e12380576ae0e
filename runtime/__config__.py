"""How this copy of the library was built, and how it runs in parallel."""

from gradsmith import _C
from gradsmith._version import __version__

__all__ = ["parallel_info", "show"]


def show() -> str:
    """The build's description. Its last line has the switches that libraries look for in PyTorch's."""
    return (
        f"gradsmith {__version__} built with:\n"
        f"  - CPU capability usage: {_C.instruction_set().upper()}\n"
        f"  - LAPACK: {_C.blas_description()}\n"
        "  - Build settings: USE_MKL=OFF, USE_MKLDNN=OFF, USE_OPENMP=OFF\n"
    )


def parallel_info() -> str:
    return f"gradsmith's own pool of threads:\n\tget_num_threads() : {_C.get_num_threads()}\n"
