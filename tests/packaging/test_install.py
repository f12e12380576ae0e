"""gradsmith as its users get it: built by pip, and used far from the checkout."""

import platform
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("packaging")

TRAIN = """
import os, sys
os.environ.update(PATH="", CC="no-compiler")

import gradsmith as torch
from gradsmith import nn, optim

assert torch.__file__.startswith(sys.argv[1]), torch.__file__
torch.manual_seed(0)
x = torch.randn(64, 32)
y = x @ torch.randn(32, 1)
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = optim.Adam(model.parameters(), lr=0.01)
losses = []
for _ in range(200):
    optimizer.zero_grad()
    loss = nn.MSELoss()(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
assert losses[-1] < losses[0] / 100, losses
"""


def install(run, requirement, environment):
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(sys.executable, "-m", "pip", "--python", environment / "bin" / "python", "install", requirement)
    return environment


@pytest.fixture(scope="module")
def wheel(run, copy_checkout):
    """`build` makes the wheel from an sdist, so a file that the sdist lacks fails here."""
    checkout = copy_checkout()
    run(sys.executable, "-m", "build", checkout)
    (wheel,) = (checkout / "dist").glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def installed(run, wheel, tmp_path_factory):
    return install(run, wheel, tmp_path_factory.mktemp("environment"))


def test_wheel_serves_every_supported_python(wheel):
    assert "-cp311-abi3-" in wheel.name


def glibc_tag(run, wheel, folder):
    """From the versions of the symbols that the wheel's libraries use."""
    zipfile.ZipFile(wheel).extractall(folder)
    minors = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "--dynamic-syms", *folder.rglob("*.so")))
    return f"manylinux_2_{max(17, *map(int, minors))}_{platform.machine()}"


def test_wheel_names_the_glibc_that_it_needs(run, wheel, tmp_path):
    tag = glibc_tag(run, wheel, tmp_path)
    assert wheel.name.endswith(f"-{tag}.whl")
    assert f"Tag: cp311-abi3-{tag}\n" in next(tmp_path.glob("*.dist-info/WHEEL")).read_text()


@pytest.mark.parametrize(
    ("formula", "setting", "tag"),
    [
        ("2 * x", "NOTHING=", None),
        ("asinh(x)", "NOTHING=", None),
        ("2 * x", "LDFLAGS=-Wl,--no-as-needed -l:libstdc++.so.6", f"linux_{platform.machine()}"),
        ("2 * x", "DIST_EXTRA_CONFIG=../chosen.cfg", "chosen"),
    ],
    ids=["plain", "vector maths", "another library", "the author's choice"],
)
def test_a_users_op_wheel_names_the_glibc_that_it_needs(run, formula, setting, tag, tmp_path):
    source = shutil.copytree(Path(__file__).parents[2] / "examples" / "activations_package", tmp_path / "source")
    (source / "activations" / "ops.yaml").write_text(f"- name: f(Tensor x) -> Tensor\n  forward: {formula}\n")
    (tmp_path / "chosen.cfg").write_text("[bdist_wheel]\nplat_name = chosen\n")
    run("env", setting, sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.endswith(f"-cp311-abi3-{tag or glibc_tag(run, wheel, tmp_path / 'unpacked')}.whl")


def test_wheel_ships_stubs_headers_and_the_licence_of_openblas(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"gradsmith/py.typed", "gradsmith/_ops.pyi", "gradsmith/_libs/LICENSE.txt"} <= names
    assert any(name.startswith("gradsmith/core/include/") for name in names)
    assert not any(name.endswith(".c") for name in names)


def test_installed_wheel_trains_without_a_c_compiler(run, installed):
    run(installed / "bin" / "python", "-c", TRAIN, installed)


def test_installed_command_writes_the_generated_source(run, installed, tmp_path):
    run(installed / "bin" / "gradsmith", "build", "--out", tmp_path)
    assert {".c", ".cu", ".h", ".pyi"} <= {path.suffix for path in tmp_path.iterdir()}


def test_installed_wheel_compiles_and_checks_a_users_op(run, installed, op_file):
    path = op_file("- name: cube(Tensor x) -> Tensor\n  forward: x ** 3\n")
    assert "every op passed" in run(installed / "bin" / "gradsmith", "check", path)


def test_install_with_its_dependencies_is_under_150_mb(installed):
    files = [path for path in (installed / "lib").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 150e6


def test_install_from_a_git_url_trains(run, copy_checkout, tmp_path):
    checkout = copy_checkout()
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    run("git", "init", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run("git", *author, "commit", "--message", "Source", cwd=checkout)
    environment = install(run, f"git+{checkout.as_uri()}", tmp_path / "environment")
    run(environment / "bin" / "python", "-c", TRAIN, environment)
