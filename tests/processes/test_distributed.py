"""Two real ranks under mpiexec. `ranks.py` holds what they run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from child_process import run_ranks

import gradsmith

RANKS = Path(__file__).with_name("ranks.py")


@pytest.mark.parametrize(
    "programs",
    [
        "collectives a_subprocess_is_no_rank a_rank_that_skips_every_layer",
        "same_weights_as_one_process outputs_hooks_and_graphs state_that_stays_a_ranks_own",
        "unused_parameters_buffers_and_overlap freezing_between_forward_and_backward several_models_in_one_pass",
    ],
)
def test_two_ranks(programs):
    done = run_ranks(RANKS, *programs.split())
    assert (done.returncode, done.stdout.count("finished")) == (0, 2), done.stdout


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("raises", "rank 1 raised ZeroDivisionError"),
        ("raises_before_joining", "too soon"),
        ("leaves_before_joining", "a rank has exited, while rank 0 waits for it in init_process_group"),
        ("never_joins", "rank 0 waited 0.1 s for the others to call init_process_group"),
        ("is_killed", "signal 9"),
        ("leaves", "rank 1 has left the job, while rank 0 waits for it in all_reduce"),
        ("gives_up", "rank 0 gave up waiting in barrier"),
        ("falls_silent", "rank 0 waited 0.3 s for the others in barrier"),
    ],
)
def test_one_ranks_failure_ends_the_job_with_a_message(program, message):
    done = run_ranks(RANKS, program)
    assert done.returncode != 0 and message in done.stdout and "finished" not in done.stdout, done.stdout


def test_a_script_for_torchrun_finds_its_rank(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, torch, torch.distributed as dist\n"
        "total = torch.tensor([int(os.environ[name]) for name in ('RANK', 'LOCAL_RANK', 'WORLD_SIZE')])\n"
        "dist.init_process_group('nccl')\n"
        "dist.all_reduce(total)\n"
        "print(total.tolist())\n"
    )
    assert run_ranks("-m", "gradsmith", "run", script).stdout.count("[1, 1, 4]") == 2


def test_another_launcher_is_refused_rather_than_training_alone():
    command = [sys.executable, "-c", "import gradsmith; gradsmith.distributed.init_process_group('gloo')"]
    done = subprocess.run(command, env=os.environ | {"WORLD_SIZE": "2"}, capture_output=True, text=True, timeout=60)
    assert "world_size is given as 2, and MPI says 1" in done.stderr


def test_nothing_works_before_joining():
    assert gradsmith.distributed.is_available() and not gradsmith.distributed.is_initialized()
    for call in (
        gradsmith.distributed.barrier,
        lambda: gradsmith.nn.parallel.DistributedDataParallel(gradsmith.nn.Linear(1, 1)),
    ):
        with pytest.raises(ValueError, match="init_process_group"):
            call()
