"""gpytorch: exact, iterative, multitask and variational Gaussian processes."""

import gpytorch
import torch
from gpytorch import kernels, likelihoods, means, settings, variational
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal


class Exact(gpytorch.models.ExactGP):
    def __init__(self, x, y, likelihood, kernel, mean=None, output=MultivariateNormal):
        super().__init__(x, y, likelihood)
        self.mean, self.kernel, self.output = mean or means.ConstantMean(), kernel, output

    def forward(self, x):
        return self.output(self.mean(x), self.kernel(x))


class Variational(gpytorch.models.ApproximateGP):
    def __init__(self, points, kind):
        super().__init__(variational.VariationalStrategy(self, points, kind(len(points))))
        self.mean, self.kernel = means.LinearMean(1), kernels.ScaleKernel(kernels.MaternKernel())

    def forward(self, x):
        return MultivariateNormal(self.mean(x), self.kernel(x))


def samples(count=25):
    # float64, because a kernel matrix magnifies rounding, and conjugate gradients stop on a threshold.
    x = torch.rand(count, 1, dtype=torch.float64)
    return x, (6 * x[:, 0]).sin() + 0.1 * torch.randn(count, dtype=torch.float64)


def fit(model, objective, x, y, steps=4):
    optimizer = torch.optim.Adam(objective.double().parameters(), 0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := -objective(model(x), y)).backward()
        optimizer.step()
        yield loss
    objective.eval()
    posterior = model(torch.linspace(0, 1, 7, dtype=torch.float64)[:, None])
    yield posterior.mean, posterior.variance, model.state_dict()


def fit_exactly(x, y, kernel, likelihood=None, *rest):
    model = Exact(x, y, likelihood or likelihoods.GaussianLikelihood(), kernel, *rest)
    yield list(fit(model, gpytorch.ExactMarginalLogLikelihood(model.likelihood, model), x, y))
    yield model.likelihood(model(x[:3] + 0.01)).rsample()


def use_exact_regression():
    x, y = samples()
    for kernel in (
        kernels.ScaleKernel(kernels.RBFKernel(lengthscale_prior=gpytorch.priors.GammaPrior(3.0, 6.0))),
        kernels.MaternKernel(1.5) + kernels.LinearKernel(),
        kernels.PeriodicKernel() * kernels.RQKernel(),
        kernels.SpectralMixtureKernel(2),
    ):
        yield fit_exactly(x, y, kernel)


def use_fast_variances_and_fantasies():
    x, y = samples()
    model = Exact(x, y, likelihoods.GaussianLikelihood(), kernels.RBFKernel()).double().eval()
    with settings.fast_pred_var():
        yield model(x[:4] + 0.02).covariance_matrix
        yield model.get_fantasy_model(*samples(3))(x[:4]).confidence_region()


def use_conjugate_gradients_and_lanczos():
    x, y = samples(300)
    with settings.max_cholesky_size(50), settings.min_preconditioning_size(100), settings.fast_pred_var():
        yield fit_exactly(x, y, kernels.ScaleKernel(kernels.MaternKernel(0.5)))


def use_inducing_points():
    (x, y), likelihood = samples(), likelihoods.GaussianLikelihood()
    yield fit_exactly(x, y, kernels.InducingPointKernel(kernels.MaternKernel(), x[:5].clone(), likelihood), likelihood)


def use_multitask():
    x, y = samples()
    likelihood, mean = likelihoods.MultitaskGaussianLikelihood(2), means.MultitaskMean(means.ConstantMean(), 2)
    kernel = kernels.MultitaskKernel(kernels.RBFKernel(), 2)
    yield fit_exactly(x, torch.stack([y, y.square()], 1), kernel, likelihood, mean, MultitaskMultivariateNormal)


def use_variational():
    x, y = samples()
    for kind, likelihood, targets in (
        (variational.CholeskyVariationalDistribution, likelihoods.GaussianLikelihood(), y),
        (variational.MeanFieldVariationalDistribution, likelihoods.BernoulliLikelihood(), (y > 0).double()),
        (variational.CholeskyVariationalDistribution, likelihoods.StudentTLikelihood(), y),
    ):
        model = Variational(x[:6], kind)
        yield fit(model, gpytorch.mlls.VariationalELBO(likelihood, model, len(x)), x, targets)
