"""Fuses a list of launches, whose shapes are all known, into kernels.

Each launch becomes loop nests (`nests.py`) that write to memory (`writes.py`). A write is inlined into those that read
it, or stored (`inlining.py`). Stored writes that share their loops become a group (`groups.py`), which is scheduled
(`schedule.py`) and spelled in C (`code.py`).
"""
