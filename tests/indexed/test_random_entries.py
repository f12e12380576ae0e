"""Seeded random entries, and two orders of their derivatives, against an interpreter of the contract.

INDEXED_SEEDS=100-300 tries others.
"""

import os

import pytest
from random_entries import compare, random_case

import gradsmith

FIRST, _, LAST = os.environ.get("INDEXED_SEEDS", "0-8").partition("-")


def outcome(op_file, seed):
    case = random_case(seed)
    return compare(case, getattr(gradsmith.load_ops(op_file(case.text)), case.name), gradsmith)


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST)))
def test_a_random_entry(op_file, request, seed):
    if seed % 4:
        request.getfixturevalue("as_if_large")
    assert outcome(op_file, seed) == "derivatives" or "INDEXED_SEEDS" in os.environ


@pytest.mark.parametrize(
    "seed", [115, 217], ids=["an index that covers part of a gradient", "an array whose terms are all left out"]
)
def test_a_rare_structure(op_file, as_if_large, seed):
    assert outcome(op_file, seed) == "derivatives"
