"""Switches for the libraries under PyTorch. They permit shortcuts that gradsmith does not take."""

from gradsmith._compat.absences import explain_absences

from . import cpu, cuda, cudnn, mps

__all__ = ["cpu", "cuda", "cudnn", "mps"]

explain_absences(__name__)
