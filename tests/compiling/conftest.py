import pytest

import gradsmith


@pytest.fixture(autouse=True)
def fresh_plans():
    """The more plans a process has, the longer a new one waits."""
    gradsmith.compiler.reset()
