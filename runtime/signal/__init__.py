"""Signal processing."""

from gradsmith.signal import windows

__all__ = ["windows"]
