"""The examples, run as a user runs them."""

import gzip
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from agreement import difference
from child_process import run_ranks

import gradsmith

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TEXT = EXAMPLES.parent / "docs" / "autograd.md"
needs_fashion_mnist = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir() and "CI" not in os.environ,
    reason="needs Debian's dataset-fashion-mnist",
)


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


def test_autocast_trains_to_the_accuracy_of_float32(tmp_path):
    wide, narrow = map(float, re.findall(r"([\d.]+)%", run_example("mixed_precision.py", folder=tmp_path).stdout))
    assert narrow >= max(96, wide - 1)


def test_a_fourier_layer_learns_to_diffuse_on_a_grid_that_it_never_saw(tmp_path):
    assert max(map(float, re.findall(r"([\d.]+)%", run_example("fourier_layer.py", folder=tmp_path).stdout))) < 3


def percentage(output):
    return float(re.search(r"([\d.]+)%", output)[1])


def test_the_state_space_model_carries_a_digit_to_its_last_pixel(tmp_path):
    assert percentage(run_example("state_space.py", "--epochs", "8", folder=tmp_path).stdout) >= 88


def test_the_graph_network_learns_more_with_its_edges_than_without(tmp_path):
    output = run_example("graph_network.py", "--steps", "100", folder=tmp_path).stdout
    with_edges, without = map(percentage, output.splitlines())
    assert with_edges >= 87 and with_edges >= without + 5


def losses(output):
    return map(float, re.search(r"([\d.]+) before, ([\d.]+) after", output).groups())


@needs_fashion_mnist
def test_the_cnn_reaches_90_percent_on_fashion_mnist(tmp_path):
    result = run_example("fashion_mnist.py", "--device", "cpu", folder=tmp_path)
    assert percentage(result.stdout) >= 90 and "of 10000 images" in result.stdout
    assert "100%|" in result.stderr


@needs_fashion_mnist
def test_the_cnn_learns_on_two_ranks(tmp_path):
    done = run_ranks(EXAMPLES / "fashion_mnist_mpi.py", "--limit", "2001", "--batch-size", "64", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert float(re.search(r"test accuracy: ([\d.]+)% of 2001 images, on 2 ranks", done.stdout)[1]) >= 75


@pytest.mark.parametrize(
    ("example", "arguments", "message"),
    [
        ("fashion_mnist.py", ["--data", "absent"], "absent has no train-images"),
        ("fashion_mnist.py", ["--data", "."], "is not a whole IDX file"),
        ("char_gpt.py", ["train-images-idx3-ubyte.gz"], "as UTF-8 text"),
        ("char_gpt.py", [os.devnull], "has 0 characters"),
        ("distilgpt2.py", ["--model", "."], "has no tokenizer.json"),
    ],
)
def test_an_example_says_what_is_wrong_with_its_input(example, arguments, message, tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 9, 28, 28)))
    done = subprocess.run(
        [sys.executable, EXAMPLES / example, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_the_character_gpt_learns_and_writes(tmp_path):
    sizes = ["--steps", "120", "--width", "48", "--layers", "2", "--context", "32", "--sample", "100"]
    result = run_example("char_gpt.py", TEXT, *sizes, folder=tmp_path)
    before, after = losses(result.stdout)
    assert after < 0.75 * before and "100%|" in result.stderr
    written = result.stdout.partition("\n\n")[2]
    assert len(written) == 101 and set(written) <= set(TEXT.read_text())


def test_the_physics_informed_network_finds_the_exact_solution(tmp_path):
    result = run_example("pinn.py", "--plot", tmp_path / "heat.png", folder=tmp_path)
    assert percentage(result.stdout) < 2 and "100%|" in result.stderr
    assert (tmp_path / "heat.png").read_bytes().startswith(b"\x89PNG")


def test_a3c_learns_to_balance(tmp_path):
    output = run_example("a3c.py", "--goal", "120", folder=tmp_path).stdout
    assert int(re.search(r"mean episode length: (\d+)", output)[1]) >= 120  # chance gives about 22


@pytest.fixture(scope="module")
def distilgpt2(tmp_path_factory):
    """The example's module, and a folder with the model's files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        import distilgpt2 as example
    folder = tmp_path_factory.mktemp("distilgpt2")
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        try:
            (folder / name).symlink_to(example.fetch("distilbert/distilgpt2", name))
        except SystemExit as failure:
            (pytest.fail if "CI" in os.environ else pytest.skip)(str(failure))
    return example, folder


@pytest.mark.xdist_group("distilgpt2")
def test_distilgpt2_has_the_reference_implementations_logits_and_greedy_text(distilgpt2):
    from transformers import GPT2LMHeadModel

    example, folder = distilgpt2
    model, reference = example.load_model(str(folder)), GPT2LMHeadModel.from_pretrained(folder).eval()
    prompt = example.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT.read_text()[:150]).ids
    with gradsmith.no_grad(), torch.no_grad():
        assert (
            difference(model(gradsmith.tensor([prompt])), reference(torch.tensor([prompt])).logits, (0, 1e-3)) is None
        )
        written = list(model.generate(prompt, 6, top_k=1))
        assert reference(torch.tensor([prompt + written])).logits[0, -7:-1].argmax(1).tolist() == written


@pytest.mark.xdist_group("distilgpt2")
def test_distilgpt2_is_fine_tuned_and_then_writes(distilgpt2, tmp_path):
    (text := tmp_path / "text.txt").write_text("Each op is declared once, and its derivatives follow. " * 3)
    sizes = ["--steps", "3", "--context", "16", "--batch-size", "1", "--tokens", "5"]
    result = run_example(
        "distilgpt2.py", "--model", distilgpt2[1], "--fine-tune", text, "--prompt", "Each op", *sizes, folder=tmp_path
    )
    before, after = losses(result.stdout)
    assert after < 0.8 * before and re.search(r"\nEach op.", result.stdout) and "100%|" in result.stderr
