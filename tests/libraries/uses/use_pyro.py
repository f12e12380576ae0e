"""pyro: variational inference, enumeration, MCMC, modules and flows."""

import pyro
import pyro.distributions as dist
import torch
from pyro import infer, poutine
from pyro.distributions import constraints, transforms
from pyro.infer import autoguide
from pyro.infer.reparam import LocScaleReparam
from pyro.nn import PyroModule, PyroParam, PyroSample


def regression_data():
    x = torch.randn(20, 2)
    return x, x @ torch.tensor([1.5, -0.7]) + 0.3 * torch.randn(20)


def regression(x, y=None):
    weight = pyro.sample("weight", dist.Normal(x.new_zeros(2), 2.0).to_event(1))
    noise = pyro.sample("noise", dist.HalfCauchy(x.new_ones(())))
    with pyro.plate("data", len(x)):
        return pyro.sample("y", dist.Normal((x * weight).sum(-1), noise), obs=y)


def fit(model, guide, loss, *data, steps=8):
    pyro.clear_param_store()
    svi = infer.SVI(model, guide, pyro.optim.ClippedAdam({"lr": 0.05}), loss)
    return [svi.step(*data) for _ in range(steps)], dict(pyro.get_param_store().items())


def use_autoguides():
    x, y = regression_data()
    for kind in (
        "Delta",
        "Normal",
        "DiagonalNormal",
        "MultivariateNormal",
        "LowRankMultivariateNormal",
        "IAFNormal",
        "Gaussian",
    ):
        guide = getattr(autoguide, f"Auto{kind}")(regression)
        yield fit(regression, guide, infer.Trace_ELBO(), x, y)
        yield infer.Predictive(regression, guide=guide, num_samples=3)(x)
    fit(regression, guide := autoguide.AutoLaplaceApproximation(regression), infer.Trace_ELBO(), x, y, steps=40)
    yield guide.laplace_approximation(x, y).quantiles([0.1, 0.9])


def use_wrapped_optimizers():
    for name in ("ASGD", "Adafactor", "Rprop"):
        pyro.clear_param_store()
        svi = infer.SVI(regression, autoguide.AutoDelta(regression), getattr(pyro.optim, name)({}), infer.Trace_ELBO())
        yield [svi.step(*regression_data()) for _ in range(3)]


def use_objectives():
    x, y = regression_data()
    for loss in (
        infer.Trace_ELBO(num_particles=4, vectorize_particles=True),
        infer.TraceMeanField_ELBO(),
        infer.TraceGraph_ELBO(),
        infer.RenyiELBO(num_particles=3),
    ):
        yield fit(regression, autoguide.AutoNormal(regression), loss, x, y)
    moved = poutine.reparam(regression, {"weight": LocScaleReparam()})
    yield fit(moved, autoguide.AutoNormal(moved), infer.Trace_ELBO(), x, y)


def use_enumeration():
    @infer.config_enumerate
    def mixture(data):
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(2)))
        spread = pyro.param("spread", torch.tensor(1.0), constraint=constraints.positive)
        with pyro.plate("components", 2):
            centres = pyro.sample("centres", dist.Normal(0.0, 5.0))
        with pyro.plate("data", len(data)):
            choice = pyro.sample("choice", dist.Categorical(shares))
            pyro.sample("seen", dist.Normal(centres[choice], spread), obs=data)

    data = torch.cat([torch.randn(6) - 3, torch.randn(9) + 3])
    guide = autoguide.AutoDelta(poutine.block(mixture, hide=["choice"]), autoguide.init_to_sample)
    yield fit(mixture, guide, infer.TraceEnum_ELBO(max_plate_nesting=1), data)
    fitted = poutine.replay(mixture, poutine.trace(guide).get_trace(data))
    decoded = infer.infer_discrete(fitted, first_available_dim=-2, temperature=0)
    yield poutine.trace(decoded).get_trace(data).nodes["choice"]["value"]
    yield dist.DiscreteHMM(torch.randn(2), torch.randn(2, 2), dist.Normal(torch.randn(2), 2.0)).log_prob(data)


def use_mcmc():
    # In float32 a chain would leave PyTorch's within a few steps, by rounding alone.
    x, y = (each.double() for each in regression_data())
    for kernel in (
        infer.NUTS(regression, max_tree_depth=3, full_mass=True),
        infer.HMC(regression, trajectory_length=0.2),
    ):
        chain = infer.MCMC(kernel, num_samples=8, warmup_steps=10, disable_progbar=True)
        chain.run(x, y)
        yield chain.get_samples(), chain.diagnostics()["weight"]
    yield infer.Predictive(regression, chain.get_samples())(x)


def use_modules():
    class Network(PyroModule):
        def __init__(self):
            super().__init__()
            self.layer = PyroModule[torch.nn.Linear](2, 1)
            self.layer.weight = PyroSample(dist.Laplace(0.0, 1.0).expand([1, 2]).to_event(2))
            self.noise = PyroParam(torch.tensor(0.5), constraints.interval(0.1, 2.0))

        def forward(self, x, y):
            mean = self.layer(x).squeeze(-1)
            with pyro.plate("data", len(x), subsample_size=8) as rows:
                pyro.sample("y", dist.StudentT(4.0, mean[rows], self.noise), obs=y[rows])

    pyro.clear_param_store()
    model = Network()
    yield fit(model, autoguide.AutoNormal(model), infer.Trace_ELBO(), *regression_data()), model.state_dict()
    pyro.get_param_store().save("saved")
    pyro.clear_param_store()
    pyro.get_param_store().set_state(torch.load("saved", weights_only=False))
    yield dict(pyro.get_param_store().items())


def use_flows():
    steps = [transforms.spline_coupling(2, count_bins=4), transforms.affine_autoregressive(2)]
    flow, data = dist.TransformedDistribution(dist.Normal(torch.zeros(2), 1.0), steps), torch.randn(30, 2).sin()
    optimizer = torch.optim.SGD(torch.nn.ModuleList(steps).parameters(), 0.01)
    for _ in range(4):
        optimizer.zero_grad()
        (loss := -flow.log_prob(data).mean()).backward()
        optimizer.step()
        flow.clear_cache()
        yield loss
    yield flow.sample((5,))
