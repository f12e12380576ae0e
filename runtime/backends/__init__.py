"""Switches for the libraries under PyTorch. Those for a library that gradsmith does not use change nothing."""

from gradsmith._compat.absences import explain_absences

from . import cpu, cuda, cudnn, mps

__all__ = ["cpu", "cuda", "cudnn", "mps"]

explain_absences(__name__)
