"""Compiles generated source: the toolchain, the cache of objects, and the extension modules."""
