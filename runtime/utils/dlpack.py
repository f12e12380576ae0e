"""Sharing memory with other libraries through DLPack capsules."""

from gradsmith._interop.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
