import pytest
from random_programs import check


@pytest.mark.parametrize("first", [0, 10, 40, 295])
def test_random_programs_give_the_same_when_compiled(first):
    kernels = [kernel for seed in range(first, first + 10) for kernel in check(seed).kernels]
    assert sum(kernel.is_fused for kernel in kernels) >= 20
