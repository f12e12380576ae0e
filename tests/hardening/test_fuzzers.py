"""A short, fixed run of each fuzzer. `make fuzz` runs them for longer."""

import re

import pytest
from child_process import run_python


@pytest.mark.parametrize(("fuzzer", "cases"), [("op_files", 500), ("checkpoints", 2000), ("ops", 30_000)])
def test_no_case_crashes_and_some_get_through(fuzzer, cases):
    output = run_python("import fuzz, sys; fuzz.main(sys.argv[1:])", fuzzer, "--cases", str(cases))
    assert cases / 50 < int(re.search(rf"(\d+) of {cases} cases were accepted", output)[1]) < cases * 0.9
