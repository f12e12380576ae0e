"""Whole models, optimizers, checkpoints and ranks, on the card."""

import copy
import io

import pytest
from agreement import difference
from child_process import run_ranks

import gradsmith as torch
from gradsmith import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(7, 4), nn.LSTM(4, 2, bidirectional=True, batch_first=True)
        self.attention = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True), 1)

    def forward(self, tokens):
        rnn, mask = nn.utils.rnn, nn.Transformer.generate_square_subsequent_mask(5, tokens.device)
        packed, _ = self.lstm(rnn.pack_padded_sequence(self.words(tokens), [2, 5, 4], True, False))
        return self.attention(rnn.pad_packed_sequence(packed, True)[0], mask)


def cnn():
    convolution = nn.utils.spectral_norm(nn.Conv2d(2, 3, 3, padding=1, bias=False))
    return nn.Sequential(convolution, nn.BatchNorm2d(3), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(12, 4))


@pytest.mark.parametrize(
    ("make", "batch"), [(cnn, lambda: torch.randn(3, 2, 4, 4)), (Tagger, lambda: torch.randint(7, (3, 5)))]
)
def test_a_model_trains_as_on_the_cpu_and_is_saved_from_the_card(make, batch):
    torch.manual_seed(0)
    start, inputs, results = make(), batch(), []
    for device in ("cuda", "cpu"):
        model = copy.deepcopy(start).to(device)
        optimizer = torch.optim.RMSprop(model.parameters(), eps=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            torch.distributions.Categorical(logits=model(inputs.to(device))).entropy().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
        torch.save(model.state_dict(), file := io.BytesIO())
        results.append(list(torch.load(io.BytesIO(file.getvalue())).values()))
        assert {tensor.device.type for tensor in results[-1]} == {device}
    assert difference(*results) is None


def test_ranks_average_gradients_that_are_on_the_card():
    program = """
import gradsmith as torch
torch.distributed.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1).cuda(), device_ids=[0])
model(torch.full((2,), 1.0 + torch.distributed.get_rank())).backward()
print(model.module.weight.grad.tolist(), model.module.weight.grad.is_cuda)
"""
    output = run_ranks("-c", program).stdout
    assert output.count("[[1.5, 1.5]]") == output.count("True") == 2, output
