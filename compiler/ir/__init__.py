"""The expression graph and its algebra. It knows nothing of op files or of `Op`."""
