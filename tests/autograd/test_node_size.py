import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "graph_memory.py"


@pytest.mark.own_allocator
@pytest.mark.parametrize("step", ["y + 1", "y.sin()", "y.tanh()"])
def test_a_node_and_what_it_saves_take_at_most_600_bytes(step):
    command = [sys.executable, BENCHMARK, "--measure", "gradsmith", step, "--lengths", "200000"]
    assert json.loads(subprocess.check_output(command))[0] <= 600
