"""Writes the statements of scheduled loop nests. The arithmetic is the same text on the CPU and on CUDA."""
