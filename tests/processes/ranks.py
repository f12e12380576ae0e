"""Programs that the tests run as two ranks: `mpiexec -n 2 python ranks.py NAME`."""

import copy
import dataclasses
import datetime
import gc
import os
import signal
import subprocess
import sys
import weakref

import pytest

import gradsmith as torch
from gradsmith import distributed as dist
from gradsmith import nn
from gradsmith.nn.parallel import DistributedDataParallel
from gradsmith.testing import assert_close
from gradsmith.utils.checkpoint import checkpoint
from gradsmith.utils.data import DataLoader, DistributedSampler, TensorDataset


def collectives(rank):
    assert (dist.get_world_size(), os.environ["LOCAL_RANK"]) == (2, str(rank))
    assert torch.get_num_threads() <= max(1, len(os.sched_getaffinity(0)) // 2)
    both = [[3, 5, 0], [6, 1, 0]]
    results = {"SUM": [9, 6, 0], "PRODUCT": [18, 5, 0], "MIN": [3, 1, 0], "MAX": [6, 5, 0]}
    for dtype in (torch.bool, torch.uint8, torch.int32, torch.int64, torch.float32, torch.float64):
        extra = {"AVG": [4.5, 3, 0]} if dtype.is_floating_point else {"BOR": [7, 5, 0]}
        for name, expected in (results | extra).items():
            dist.all_reduce(values := torch.tensor(both[rank]).to(dtype), dist.ReduceOp[name])
            assert_close(values, torch.tensor(expected).to(dtype))

    grid = torch.full((2, 3), rank + 1.0)
    works = [dist.all_reduce(grid[:, 0], async_op=True), dist.broadcast(grid[:, 1], 1, async_op=True)]
    assert [work.wait() for work in works] == [True, True]
    dist.reduce(grid[0, 2], 0)
    assert grid.tolist() == [[3, 2, 3 - rank], [3, 2, rank + 1]]
    dist.all_gather(gathered := list(torch.zeros(2, 2).t()), torch.tensor([rank, 7.0]))
    assert [part.tolist() for part in gathered] == [[0, 7], [1, 7]]
    dist.all_gather_object(words := [None, None], "ab" * (rank + 1))
    dist.broadcast_object_list(notes := [{"from": rank}], group_src=1, device="cpu")
    assert (words, notes) == (["ab", "abab"], [{"from": 1}])
    dist.all_reduce(torch.empty(0))
    dist.all_reduce(grid[:, 1], dist.ReduceOp.SUM, async_op=True)
    dist.barrier()
    assert grid[:, 1].tolist() == [4, 4], "a blocking call completes those before it"
    for op, last in ((dist.ReduceOp.MAX, 1), (dist.ReduceOp.MIN, 0)):
        dist.all_reduce(values := torch.tensor([[torch.nan, 1, 0], [1, torch.nan, 1]])[rank], op)
        assert_close(values, torch.tensor([torch.nan, torch.nan, last]), equal_nan=True)
    work = dist.all_reduce(torch.ones(1), dist.ReduceOp.MAX if rank else dist.ReduceOp.SUM, async_op=True)
    with pytest.raises(dist.DistError, match="disagree"):
        while not work.is_completed():
            pass

    saved = torch.ones(2)
    loss = (torch.ones(2, requires_grad=True) * saved).sum()
    dist.all_reduce(saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(dist.DistError, match=r"rank 0 is in all_reduce\(float32 \[2\].*rank 1 .*\[3\]"):
        dist.all_reduce(mismatched := torch.ones(2 + rank))
    assert mismatched.tolist() == [1] * (2 + rank)
    for mistake in (lambda: dist.broadcast(saved, 2), lambda: dist.all_gather([saved], saved), dist.init_process_group):
        with pytest.raises(ValueError):
            mistake()
    assert list(DistributedSampler(range(5), shuffle=False)) == [[0, 2, 4], [1, 3, 0]][rank]
    dist.destroy_process_group()
    dist.init_process_group("gloo", rank=rank, world_size=2)
    dist.barrier()


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 32), nn.Tanh(), nn.Linear(32, 32), nn.LayerNorm(32), nn.Linear(32, 3))


def same_weights_as_one_process(rank):
    torch.manual_seed(5)
    data = TensorDataset(torch.randn(64, 6), torch.randint(3, (64,)))

    def train(model, loader, accumulate):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)
        for _ in range(3):
            for inputs, labels in loader:
                optimizer.zero_grad(set_to_none=not accumulate)
                if accumulate:
                    with model.no_sync():
                        (nn.functional.cross_entropy(model(inputs[:4]), labels[:4]) / 2).backward()
                    (nn.functional.cross_entropy(model(inputs[4:]), labels[4:]) / 2).backward()
                else:
                    nn.functional.cross_entropy(model(inputs), labels).backward()
                optimizer.step()
        return list(model.parameters())

    expected = train(network(0), DataLoader(data, 16), False)
    halves = DataLoader(data, 8, sampler=DistributedSampler(data, shuffle=False))
    for options in ({}, {"bucket_cap_mb": 1e-4}, {"bucket_cap_mb": 1e-3, "gradient_as_bucket_view": True}):
        for accumulate in (False, True):
            model = DistributedDataParallel(network(rank), **options)
            assert_close(train(model, halves, accumulate), expected, rtol=0, atol=1e-5)


class Branches(nn.Module):
    def __init__(self, rank):
        super().__init__()
        self.weights = nn.ParameterList([torch.ones(2) for _ in range(3)])
        self.register_buffer("seen", torch.tensor(rank))

    def forward(self, branch, reentrant=False):
        self.seen += branch
        weight = self.weights[branch]
        if reentrant:
            return checkpoint(
                lambda x: (x * weight).sum(), torch.full((2,), 4.0, requires_grad=True), use_reentrant=True
            )
        return (weight * 4).sum()


def unused_parameters_buffers_and_overlap(rank):
    model = DistributedDataParallel(Branches(rank + 1), bucket_cap_mb=0, find_unused_parameters=True)
    for reentrant in (False, True):
        model.zero_grad()
        model(rank, reentrant).backward()
        assert [p.grad if p.grad is None else p.grad.tolist() for p in model.parameters()] == [[2, 2], [2, 2], None]
        assert model.module.seen == 1 + rank
    with model.no_sync():
        model(2).backward() if rank else None
    assert (model.module.weights[2].grad is None) == (rank == 0)
    model(0).backward()
    assert model.module.weights[2].grad.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match=r"no gradient for weights.0, weights.1, weights.2.*find_unused_parameters"):
        DistributedDataParallel(Branches(0))(rank).backward()

    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
    output = model(torch.tensor([rank + 1.0]))
    for total in (1.5, 3):
        output.backward(retain_graph=True)
        assert model.module.weight.grad.item() == total
    if rank == 0:
        model.module(torch.ones(1)).backward()
    dist.barrier()
    assert model.module.weight.grad.item() == 4 - rank

    inner = network(0)
    inner[0].requires_grad_(False)
    model, started = DistributedDataParallel(inner, bucket_cap_mb=0), []
    inner[0].requires_grad_(True).weight.register_hook(lambda _: started.append(dist.group.WORLD._started))
    before = dist.group.WORLD._started
    copy.deepcopy(model)(torch.ones(6)).sum().backward()
    model(torch.full((6,), float(rank))).square().sum().backward()
    assert started[0] >= before + 8 + 6, "the later layers' buckets go while backward is still running"
    dist.all_gather(gradients := [torch.empty(32, 6), torch.empty(32, 6)], inner[0].weight.grad)
    assert torch.equal(*gradients) and gradients[0].any()

    with pytest.raises(
        RuntimeError, match=r"rank 0 has weight \(float32 \[1, 2\].* rank 1 has weight \(float32 \[2, 2\]"
    ):
        DistributedDataParallel(nn.Linear(2, 1 + rank))
    with pytest.raises(RuntimeError, match="rank 0 has nothing more where rank 1 has bias"):
        DistributedDataParallel(nn.Linear(2, 2, bias=rank == 1))


class Scales(nn.Module):
    """Adds up its input times each weight that is named, so those weights' gradients are the input."""

    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

    def forward(self, x, names="ab", wrap=lambda total: total):
        return wrap(sum(x * getattr(self, name) for name in names))


def gradients_of(*models):
    return [None if p.grad is None else p.grad.item() for model in models for p in model.parameters()]


def freezing_between_forward_and_backward(rank):
    model, x = DistributedDataParallel(Scales(), find_unused_parameters=True), torch.tensor(rank + 1.0)
    with model.no_sync():
        model(x, "b").backward()
    loss = model(x, "a")
    model.requires_grad_(False)(x)
    model.requires_grad_(True)
    loss.backward()
    assert gradients_of(model) == [1.5, 1.5]

    model = DistributedDataParallel(Scales())
    (model.module.b if rank else model.module.a).requires_grad_(False)
    with pytest.raises(dist.DistError, match=r"rank 0 .* from b.* rank 1 .* from a"):
        model(x).backward()


def several_models_in_one_pass(rank):
    first, second = (DistributedDataParallel(Scales(), find_unused_parameters=True) for _ in range(2))
    x = torch.tensor(rank + 1.0)
    (first(x, "ab" if rank else "a") + second(x * 100, "a" if rank else "ab")).backward()
    assert gradients_of(first, second) == [1.5, 1, 150, 50]

    models = [DistributedDataParallel(Scales()) for _ in range(2)]
    with pytest.raises(dist.DistError, match="disagree"):
        models[rank](x).backward()
    views = [DistributedDataParallel(first.module, gradient_as_bucket_view=True) for _ in range(2)]
    with pytest.raises(RuntimeError, match="only one DistributedDataParallel"):
        (views[0](x) + views[1](x)).backward()


@dataclasses.dataclass
class Output:
    total: torch.Tensor


class WithoutGradient(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, grad: None)


def a_rank_that_skips_every_layer(rank):
    class Skippable(nn.Linear):
        def forward(self, x, skip):
            return x * 1 if skip else super().forward(x)

    x = torch.full((1,), rank + 2.0, requires_grad=True)
    model = DistributedDataParallel(Skippable(1, 1, bias=False), find_unused_parameters=True)
    for skip, expected in ((rank == 1, 1), (False, 2.5)):
        model.zero_grad()
        model(x, skip).backward()
        assert model.module.weight.grad.item() == expected
    if rank:  # a pass that is for the input alone stays a rank's own
        torch.autograd.grad(model(x, False), x)
        model(x, False).backward(inputs=x)
    dist.barrier()
    strict = DistributedDataParallel(Skippable(1, 1, bias=False))
    strict(x, True).backward()
    assert strict.module.weight.grad is None
    with pytest.raises(RuntimeError, match="no gradient for weight"):
        strict(x, rank == 1).backward()


def outputs_hooks_and_graphs(rank):
    model, x = DistributedDataParallel(Scales()), torch.tensor(rank + 1.0)
    for output in [model(x, wrap=Output) for _ in range(2)]:
        output.total.backward()
    assert gradients_of(model) == [3, 3]

    model.zero_grad()
    model(x, "a", lambda total: total + WithoutGradient.apply(model.module.b)).backward()
    assert gradients_of(model) == [1.5, 0]

    model.zero_grad()
    model(x).square().backward(create_graph=True)  # the mean of 2 (a + b) x^2, which is 5 (a + b)
    assert gradients_of(model) == [10, 10]
    penalty = model.module.a.grad.square()
    model.zero_grad()
    penalty.backward()
    assert gradients_of(model) == [100, 100]

    model.zero_grad()
    model.module.a.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", p.grad.clamp(max=1)))
    model(x).backward()
    assert gradients_of(model) == [1, 1.5]

    inner, reducer = model.module, weakref.ref(model._reducer)
    del model, output, penalty
    gc.collect()
    assert reducer() is None

    def twice(total):
        for _ in range(2):
            total = checkpoint(inner, total, "b", use_reentrant=True)
        return total

    model = DistributedDataParallel(inner, static_graph=True, bucket_cap_mb=0)
    for _ in range(3):
        model.zero_grad()
        model(x, "b", twice).backward()
        assert gradients_of(model) == [None, 4.5]


def state_that_stays_a_ranks_own(rank):
    inner = Scales()
    inner.b.data.fill_(rank)
    inner._ddp_params_and_buffers_to_ignore = ["b"]
    DistributedDataParallel(inner)(torch.tensor(rank + 1.0)).backward()
    assert (inner.b.item(), gradients_of(inner)) == (rank, [1.5, rank + 1])
    for option, seen in (("broadcast_buffers", 2 * rank), ("forward_sync_buffers", rank)):
        model = DistributedDataParallel(Branches(rank), **{option: False})
        model(rank), model(0)
        assert model.module.seen == seen


def a_subprocess_is_no_rank(rank):
    if rank:
        done = subprocess.run([sys.executable, "-c", "import gradsmith.distributed; 1 / 0"], capture_output=True)
        assert done.returncode == 1 and b"job ends" not in done.stderr


def raises(rank):
    1 / (1 - rank)
    dist.barrier()


def is_killed(rank):
    os.kill(os.getpid(), signal.SIGKILL) if rank else dist.barrier()


def leaves(rank):
    sys.exit(0) if rank else dist.all_reduce(torch.ones(1))


def falls_silent(rank):
    signal.pause() if rank else dist.barrier(async_op=True).wait(datetime.timedelta(seconds=0.3))


def gives_up(rank):
    dist.group.WORLD.timeout = 0.1
    with pytest.raises(dist.DistError, match=r"waited 0\.1 s"):
        signal.pause() if rank else dist.barrier()
    dist.barrier()


if __name__ == "__main__":
    if sys.argv[1] == "raises_before_joining" and os.environ["PMI_RANK"] == "1":
        raise KeyError("too soon")
    if sys.argv[1] == "leaves_before_joining" and os.environ["PMI_RANK"] == "1":
        sys.exit(0)
    if sys.argv[1] == "never_joins" and os.environ["PMI_RANK"] == "1":
        signal.pause()
    dist.init_process_group(timeout=datetime.timedelta(seconds=0.1) if sys.argv[1] == "never_joins" else None)
    for program in sys.argv[1:]:
        globals()[program](dist.get_rank())
    print("finished", dist.get_rank())
    dist.destroy_process_group()
