"""Chooses the register tiles that every matrix product on the CPU is built from.

A tile keeps `rows` by `vectors` sums in registers for its whole depth. Each step loads one row of b, and multiplies it
by one element of each row of a. So a tile needs a register for each sum, one for each vector of b, and one more.
"""

from dataclasses import dataclass

# Each row has a pointer of its own, and x86-64 has no more registers to spare for those.
MOST_ROWS = 8
# Dot products take this many columns at once.
DOT_COLUMNS = 4


@dataclass(frozen=True)
class Machine:
    name: str
    number: int
    """What gs_isa() gives."""
    registers: int
    widest: int
    """The vectors in a whole panel: the width whose tile has the most sums for each load."""


@dataclass(frozen=True)
class Tile:
    reads: str
    """How it finds a's elements: `strided`, or `listed` in two tables of offsets."""
    rows: int
    vectors: int
    is_largest: bool
    """Of its width. It does nearly all the work, so its loop is unrolled."""

    @property
    def name(self) -> str:
        return f"{self.reads}_{self.rows}x{self.vectors}"


@dataclass(frozen=True)
class Family:
    """The tiles of one instruction set, for floats or for integers. Every smaller tile is there too, for the edges."""

    machine: Machine
    is_integral: bool

    @property
    def file_name(self) -> str:
        return f"tiles_{'integer' if self.is_integral else 'float'}_{self.machine.name}.c"

    @property
    def most_rows(self) -> list[int]:
        """For each number of vectors. Integer multiplication is slow enough that a small tile keeps up with it."""
        if self.is_integral:
            return [4, 4]
        widths = range(1, self.machine.widest + 1)
        return [min(MOST_ROWS, (self.machine.registers - 1 - vectors) // vectors) for vectors in widths]

    @property
    def tiles(self) -> list[Tile]:
        return [
            Tile(reads, rows, vectors, rows == most and not self.is_integral)
            for reads in (("strided",) if self.is_integral else ("strided", "listed"))
            for vectors, most in enumerate(self.most_rows, 1)
            for rows in range(1, most + 1)
        ]

    @property
    def dot_rows(self) -> int:
        """A tile of dot products keeps a vector of each row of a, and one of b."""
        return 1 if self.is_integral else min(4, (self.machine.registers - 1) // (DOT_COLUMNS + 1))


MACHINES = (Machine("baseline", 0, 16, 2), Machine("avx2", 1, 16, 2), Machine("avx512", 2, 32, 4))
FAMILIES = [Family(machine, is_integral) for machine in MACHINES for is_integral in (False, True)]
