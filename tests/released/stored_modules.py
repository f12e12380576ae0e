"""The classes and hooks that `hooked.pickle` names."""

from gradsmith import nn


class OwnState(nn.Module):
    """It is pickled as its instance dict, with no help from Module."""

    def __getstate__(self):
        return dict(self.__dict__)

    def __setstate__(self, state):
        self.__dict__.update(state)

    def forward(self, x, scale=1):
        self.calls = self.calls + 1
        return self.layer(x) * scale


def triple_the_scale(module, args, kwargs):
    return args, {"scale": 3 * kwargs.get("scale", 1)}


def add_the_scale(module, args, kwargs, output):
    return None if output is None else output + kwargs["scale"]


def double_the_gradient(module, grad_input, grad_output):
    return (2 * grad_input[0],)
