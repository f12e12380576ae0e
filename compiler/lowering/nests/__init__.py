"""Schedules a program of named indices, and writes its loop nests for the CPU and CUDA. `kernel.py` has the steps."""
