"""The examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def run_example(name, *arguments, folder):
    result = subprocess.run([sys.executable, EXAMPLES / name, *arguments], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_xor_learns_the_truth_table(tmp_path):
    output = run_example("xor.py", folder=tmp_path).stdout
    assert re.findall(r"\d xor \d = \d", output) == ["0 xor 0 = 0", "0 xor 1 = 1", "1 xor 0 = 1", "1 xor 1 = 0"]


def test_digits_reaches_96_percent_with_a_progress_bar_and_a_plot(tmp_path):
    plot = tmp_path / "new folder" / "loss.png"
    result = run_example("digits.py", "--plot", plot, folder=tmp_path)
    assert float(re.search(r"held-out accuracy: ([\d.]+)%", result.stdout)[1]) >= 96
    assert "100%|" in result.stderr
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.xdist_group("example ops")
def test_the_fused_ops_train_in_gradsmith(tmp_path):
    output = run_example("fused_training.py", folder=tmp_path).stdout
    assert float(re.search(r"held-out accuracy: ([\d.]+)%", output)[1]) >= 96


@pytest.mark.xdist_group("example ops")
def test_the_fused_ops_train_inside_pytorch(tmp_path):
    first, last = map(float, re.findall(r"\d+\.\d+", run_example("fused_in_pytorch.py", folder=tmp_path).stdout))
    assert last < first / 10
