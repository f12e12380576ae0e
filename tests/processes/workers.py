"""What the tests' worker processes run. It is a module of its own so that spawning one does not import PyTorch."""

import os
import signal

import gradsmith as torch


def echo(inbox, outbox):
    """Adds 1 to what it gets, and sends it back with a tensor of its own."""
    first, second = inbox.get()
    first += 1
    outbox.put((first, second.tolist(), mine := torch.zeros(2)))
    inbox.get()
    outbox.put(mine.tolist())


def regression(index, shared, optimizer, handover):
    """Learns output `index` alone, so the shared model is right only if all four workers reached it."""
    torch.manual_seed(index)
    local = torch.nn.Linear(3, 4)
    for _ in range(300):
        local.load_state_dict(shared.state_dict())
        local.zero_grad()
        inputs = torch.randn(32, 3)
        (local(inputs)[:, index] - inputs.sum(1) * (index + 1) / 4).square().mean().backward()
        for theirs, mine in zip(shared.parameters(), local.parameters(), strict=True):
            setattr(theirs, handover, mine.grad)
        optimizer.step()


def multiply(index, result):
    result[index] = (torch.ones(400, 400) @ torch.ones(400, 400)).mean()


def fail(index, how, shared):
    if index == 0:
        signal.pause()
    shared.add_(1)
    torch.ones(1000).share_memory_()
    {"raise": lambda: {}["absent"], "exit": lambda: os._exit(3), "kill": lambda: os.kill(os.getpid(), 9)}[how]()


class MadeWhenSent:
    def __reduce__(self):
        return list, ([torch.arange(4.0)],)


def add_up(index, tensors, total, started):
    for _ in range(2):
        started.wait(60)
    total += tensors[0].sum()
