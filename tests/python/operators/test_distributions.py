"""Distributions that are drawn by rejection, held to PyTorch's own draws."""

import math

import onnxruntime as ort
import pytest
import torch
from support import export, run, stock_session, uniform
from torch import distributions as D

COUNT = 40_000
# Two samples of one distribution pass this Kolmogorov-Smirnov distance once in a million times.
MOST_DISTANCE = math.sqrt(math.log(2e6) / COUNT)


def distance(a, b):
    a, b = a.double().sort().values, b.double().sort().values
    levels = torch.cat([a, b])
    below = [torch.searchsorted(x, levels, right=True) / len(x) for x in (a, b)]
    return (below[0] - below[1]).abs().max().item()


def seeded_session(model, **options):
    torch.manual_seed(0)
    proto = export(model, uniform("n"), custom_ops="forbid", **options)
    ort.set_seed(20_240_229)
    return stock_session(proto)


def shares(x):
    return D.Dirichlet(torch.stack([x, x * 3, x * 0 + 0.5], 1)).rsample()


SHAPES = (0.02, 0.5, 1, 2.5, 1e5)
DRAWS = {
    "gamma": (lambda x: D.Gamma(x, 2).rsample(), SHAPES),
    "gamma_float64": (lambda x: D.Gamma(x.double(), 1).sample(), (0.005, 3)),
    "beta": (lambda x: D.Beta(x, 2).rsample(), SHAPES),
    "dirichlet": (lambda x: shares(x)[:, 1], SHAPES),
    "chi2": (lambda x: D.Chi2(x).sample(), (1, 7)),
    "student_t": (lambda x: D.StudentT(x).rsample(), (1, 7)),
    "two_gammas": (lambda x: D.FisherSnedecor(x, x).sample(), (1, 7)),
    "poisson": (torch.poisson, (0, 0.3, 9.9, 10, 47.5, 1e6)),
    "binomial": (lambda x: D.Binomial(60, x).sample(), (0, 0.01, 0.16, 0.17, 0.5, 0.9, 1)),
    "binomial_of_few": (lambda x: D.Binomial(3, x).sample(), (0.5, 0.8)),
    "negative_binomial": (lambda x: D.NegativeBinomial(x, 0.7).sample(), (0.5, 20)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_the_distribution(name):
    model, parameters = DRAWS[name]
    session = seeded_session(model)
    for parameter in parameters:
        x = torch.full((COUNT,), float(parameter))
        (got,), wanted = run(session, x), model(x)
        assert got.dtype == wanted.dtype
        assert distance(got, wanted) < MOST_DISTANCE, parameter


@pytest.mark.parametrize("opset", [11, 23])
def test_at_other_opsets(opset):
    model, x = DRAWS["beta"][0], torch.full((COUNT,), 0.7)
    assert distance(run(seeded_session(model, opset_version=opset), x)[0], model(x)) < MOST_DISTANCE


def test_shares_add_up_to_one_and_stay_inside():
    (got,) = run(seeded_session(shares), torch.full((COUNT,), 1e-3))
    assert got.min() > 0 and got.max() < 1
    torch.testing.assert_close(got.sum(1), torch.ones(COUNT))


def test_each_call_draws_anew():
    session, x = seeded_session(torch._standard_gamma), torch.ones(COUNT)
    both = torch.stack([run(session, x)[0], run(session, x)[0]])
    assert both.corrcoef()[0, 1].abs() < 5 / math.sqrt(COUNT)
