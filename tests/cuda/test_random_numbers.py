"""Samples made on the card."""

import numpy as np
import pytest
from scipy import stats

import gradsmith as torch

COUNT = 20_001
DRAWS = {
    "uniform": lambda **options: torch.rand(5, **options),
    "normal": lambda **options: torch.randn(5, **options),
    "integers": lambda **options: torch.randint(10**9, (5,), **options),
    "permutation": lambda **options: torch.randperm(30, **options),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_samples_follow_their_distributions(dtype):
    torch.manual_seed(0)
    blank = torch.empty(COUNT, dtype=dtype, device="cuda")
    uniform, normal = blank.uniform_(2, 5).cpu().numpy(), blank.normal_(1, 3).cpu().numpy()
    assert stats.kstest(uniform, stats.uniform(2, 3).cdf).pvalue > 0.001 and 2 <= uniform.min() < uniform.max() < 5
    assert stats.kstest(normal, stats.norm(1, 3).cdf).pvalue > 0.001
    for left, right in ((uniform[1:], uniform[:-1]), (normal[1:], normal[:-1]), (uniform, normal)):
        assert abs(np.corrcoef(left, right)[0, 1]) < 4 / COUNT**0.5


def test_integers_cover_their_range_evenly():
    torch.manual_seed(0)
    values, counts = np.unique(torch.randint(-3, 4, (COUNT,), device="cuda").cpu(), return_counts=True)
    assert values.tolist() == [*range(-3, 4)] and stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_repeats_the_stream_and_leaves_the_cpus_alone(draw):
    torch.manual_seed(3)
    cpu_state, cuda_state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first = draw(device="cuda").tolist()
    assert draw(device="cuda").tolist() != first and torch.equal(torch.get_rng_state(), cpu_state)
    torch.cuda.manual_seed_all(3)
    assert draw(device="cuda").tolist() == first
    torch.cuda.set_rng_state(cuda_state)
    assert draw(device="cuda").tolist() == first
    assert draw(device="cuda", generator=torch.Generator("cuda").manual_seed(3)).tolist() == first


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_generator_serves_only_its_own_device(draw):
    for device, other in (("cuda", "cpu"), ("cpu", "cuda")):
        with pytest.raises(RuntimeError, match=f"Expected a '{device}' device type for generator but found '{other}'"):
            draw(device=device, generator=torch.Generator(other))
