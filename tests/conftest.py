"""Keeps the tests' compiled ops out of the user's own cache."""

import os
import textwrap

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_op_cache(tmp_path_factory):
    os.environ["GRADSMITH_CACHE_DIR"] = os.environ.get("TEST_CACHE_DIR") or str(tmp_path_factory.mktemp("op-cache"))
    # Inductor reuses code that it cached for another instruction set, and then gives wrong numbers.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor-cache"))


@pytest.fixture(scope="session")
def op_file(tmp_path_factory):
    """Writes an op file, and returns its path."""

    def op_file(text, name="ops.yaml"):
        path = tmp_path_factory.mktemp("ops") / name
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return path

    return op_file
