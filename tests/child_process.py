"""Runs a test's body in a fresh interpreter, for tests that could crash, hang or exhaust memory."""

import functools
import os
import subprocess
import sys

SECONDS = 900 if "ASAN_OPTIONS" in os.environ else 180
_PROGRAM = """
import importlib, inspect, os, resource, sys
if "ASAN_OPTIONS" not in os.environ:  # the sanitizer reserves terabytes, and has a limit of its own
    resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
inspect.unwrap(getattr(importlib.import_module(sys.argv[1]), sys.argv[2]))()
"""


def run_python(program, *arguments, **variables):
    """Returns what the program printed. It can import whatever the tests can."""
    environment = dict(os.environ, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1", MALLOC_ARENA_MAX="2") | variables
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-X", "faulthandler", "-c", program, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=SECONDS)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def isolated(test):
    """Runs the test in a child with a limited address space."""

    @functools.wraps(test)
    def run():
        run_python(_PROGRAM, test.__module__, test.__name__)

    return run


def run_ranks(*arguments, **options):
    """Runs Python as two MPI ranks. Their errors are in `stdout` too."""
    launcher = os.path.join(os.path.dirname(sys.executable), "mpiexec")
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment["MPIEXEC_TIMEOUT"] = str(SECONDS)
    command = [launcher, "-n", "2", sys.executable, *arguments]
    done = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert "TIMED OUT" not in done.stdout, done.stdout
    return done
