"""The samples of PyTorch's own op tests give PyTorch's values, dtypes and gradients."""

import op_db
import op_db_layouts as layouts
import pytest
import torch
from agreement import describe
from op_db_exceptions import OTHER_LAYOUTS, REFUSED
from op_table import report

pytestmark = pytest.mark.xdist_group("op_db")


@pytest.fixture(scope="module")
def verdicts():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the samples are tiny, and its pool would only spin
    functions = {entry.full_name: (entry, op_db.counterpart(entry)) for entry in op_db.entries()}
    found = {name: op_db.judge(entry, function) for name, (entry, function) in functions.items() if function}
    torch.set_num_threads(threads)
    return found


def test_no_entry_gives_a_wrong_answer(verdicts):
    report(f"{name}: {problem}" for name, verdict in verdicts.items() for problem in verdict.wrong[:3])


def test_only_the_listed_entries_refuse_a_sample(verdicts):
    refusals = {name: verdict.refused[0] for name, verdict in verdicts.items() if verdict.refused}
    assert set(refusals) == set(REFUSED), {name: refusals.get(name) for name in set(refusals) ^ set(REFUSED)}


def test_most_entries_agree_on_every_sample(verdicts):
    assert sum(verdict.agrees for verdict in verdicts.values()) >= 615


@pytest.mark.layouts_only
def test_results_lie_in_memory_as_in_pytorch():
    excused = " ".join(OTHER_LAYOUTS.values()).split()
    compared, problems = 0, {}
    for entry in op_db.entries():
        function = op_db.counterpart(entry)
        for call, ours, theirs in layouts.compare(function, entry.op, layouts.calls(entry)) if function else ():
            compared += 1
            may_differ = entry.name.rpartition(".")[2] in excused and not theirs.is_contiguous()
            if layouts.strides(ours) != layouts.strides(theirs) and not may_differ:
                problems[entry.full_name] = f"{describe(call[1])}, {call[0]}: {ours.stride()}, not {theirs.stride()}"
    report(f"{name}: {problem}" for name, problem in problems.items())
    assert compared > 20_000
