"""Sparse tensors, stored in the model or built in forward."""

import io

import onnx
import pytest
import symport
import torch
import torch.nn.functional as F
from support import Fn, Input, check, export, floats, ints, row, run, stock_session, table
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS. tensor support|invariant checks)")

# Few nodes and many edges, so that edges repeat and some rows are empty.
EDGES = ints(2, "w", high="t")
WEIGHTS = floats("w")
FEATURES = floats("t", 3)
LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)
DENSE = torch.linspace(-2, 3, 24).reshape(6, 4) * (torch.arange(24).reshape(6, 4) % 5 < 2)


def adjacency(edges, weights, x):
    return torch.sparse_coo_tensor(edges, weights, (x.size(0), x.size(0)))


def built(name, fn, **options):
    def model(edges, weights, x):
        return fn(adjacency(edges, weights, x), x), edges + 0, weights + 0, x + 0

    return row(name, model, EDGES, WEIGHTS, FEATURES, **{"opsets": (20,), **options})


def members(a):
    if a.layout == torch.sparse_coo:
        return a._indices(), a._values()
    if a.layout == torch.sparse_csr:
        return a.crow_indices(), a.col_indices(), a.values()
    return a.ccol_indices(), a.row_indices(), a.values()


def eye_like(x):
    steps = torch.arange(x.size(0))
    return torch.sparse_coo_tensor(steps.expand(2, -1), torch.ones_like(x[:, 0]), [x.size(0)] * 2)


def normalized(a, x):
    a = (a.coalesce().abs() + eye_like(x)).coalesce()
    scale = torch.sparse.sum(a, 1).to_dense().rsqrt()
    return (a * scale[:, None] * scale) @ x


def scaled_in_place(a, x):
    a = a.clone()
    twin = a.t()
    a *= 3
    a._values().add_(1)
    a += twin
    return a @ x, twin @ x


test_products = table(
    built("mm", torch.sparse.mm, opsets=(11, 20, 23)),
    built("operator", lambda a, x: (a @ x, x.T @ a, a.T @ x, torch.spmm(a.t(), x), a.mv(x[:, 0]))),
    built("addmm", lambda a, x: torch.sparse.addmm(x * 2, a, x, beta=0.5, alpha=x.size(0))),
    built("csr", lambda a, x: (a.to_sparse_csr() @ x, a.to_sparse_csr().t() @ x)),
    built("linear", lambda a, x: F.linear(x.T, a.to_sparse_csr(), x[:, 0])),
    built("batch", lambda a, x: torch.bmm(torch.stack([a, a.t()]), torch.stack([x, -x]))),
    built("square", lambda a, _: members(torch.sparse.mm(a, a))),
    built("square_csr", lambda a, x: (a.to_sparse_csr() @ a.to_sparse_csr()) @ x),
    built(
        "reduce",
        lambda a, x: [torch.sparse.mm(a.to_sparse_csr(), x, how) for how in ("mean", "amax")],
    ),
    built("sampled", lambda a, x: members(torch.sparse.sampled_addmm(a.to_sparse_csr(), x, x.T))),
    built("graph_convolution", normalized),
)

test_members = table(
    built("given", lambda a, _: (*members(a), *members(a.t()))),
    built("coalesced", lambda a, _: members(a.coalesce()), opsets=(11, 20, 23)),
    built("compressed", lambda a, _: (*members(a.to_sparse_csr()), *members(a.to_sparse_csc()))),
    built("back", lambda a, _: members(a.to_sparse_csr().to_sparse_coo())),
    built("dense", lambda a, _: (a.to_dense(), a.to_sparse_csc().to_dense())),
    built("from_dense", lambda _, x: (*members(x.relu().to_sparse()), *members(x.to_sparse(1)))),
    built("sizes", lambda a, x: x * a.size(0) + a.t().shape[1] + a.numel() + a.coalesce()._nnz()),
    built("types", lambda a, x: (a.double() @ x.double(), a.bool().to_dense(), a.to(x) @ x)),
    row(
        "inferred_size",
        lambda edges, weights: torch.sparse_coo_tensor(edges, weights).to_dense(),
        EDGES,
        WEIGHTS,
    ),
    row(
        "vectors_as_values",
        lambda k, v: members(torch.sparse_coo_tensor(k, v, (10, 10, 3)).coalesce()),
        ints(2, "w"),
        floats("w", 3),
    ),
    built(
        "csr_of_members",
        lambda a, x: torch.sparse_csr_tensor(*members(a.to_sparse_csr()), a.shape) @ x,
    ),
)

test_constructors = table(
    built(
        "zeros", lambda a, x: (torch.zeros(a.shape, layout=a.layout) + torch.zeros_like(a) + a) @ x
    ),
    built("no_entries", lambda a, x: (torch.sparse_coo_tensor(size=a.shape) - a) @ x),
    built(
        "diagonals",
        lambda a, x: members(torch.sparse.spdiags(x.T, torch.tensor([1, 0, -2]), a.shape)),
    ),
)

test_elementwise = table(
    built("linear", lambda a, x: members(-a * x.size(0) / 2 * x.mean())),
    built("repeats_are_added_first", lambda a, _: (*members(a.pow(2)), *members(a.abs()))),
    built("sum_of_sorted", lambda a, _: members(a.coalesce() - a.t().coalesce())),
    built("sum", lambda a, x: (members((a + a.t()).coalesce()), x @ x.T + a)),
    built("product", lambda a, _: members(a.coalesce() * a.t().coalesce())),
    built("product_with_repeats", lambda a, _: (a * a.t()).to_dense()),
    built("by_dense", lambda a, x: (a * (x @ x.T)).to_dense()),
    built("mask", lambda a, x: members((x @ x.T).sparse_mask(a.coalesce()))),
    built("in_place", scaled_in_place),
)

test_axes = table(
    built("totals", lambda a, _: (torch.sparse.sum(a), a.sum(), *members(torch.sparse.sum(a, 0)))),
    built("kept_axis", lambda a, _: a.to_sparse_csr().sum(1, keepdim=True).to_dense()),
    built("softmax", lambda a, _: members(torch.sparse.softmax(a, 1))),
    built("log_softmax", lambda a, _: members(torch.sparse.log_softmax(a, 0))),
    built("cat", lambda a, _: members(torch.cat([a, a.t()], 1))),
    built("rows", lambda a, x: (a.index_select(0, x.argmax(0)) @ x, a[-1].to_dense())),
    built("narrow", lambda a, _: a.narrow_copy(1, 1, 2).to_dense()),
)


class Stored(nn.Module):
    def __init__(self, matrix, keep):
        super().__init__()
        self.matrix = keep(matrix)

    def forward(self, x):
        return (self.matrix @ x.T).T + self.matrix.to_dense().sum()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("keep", [nn.Buffer, nn.Parameter, torch.clone])
def test_a_stored_matrix(layout, keep):
    check(Stored(DENSE.to_sparse(layout=layout), keep), floats("n", 4), custom_ops="forbid")


def test_a_stored_matrix_of_blocks():
    check(Stored(DENSE.to_sparse_bsr((2, 2)), nn.Buffer), floats("n", 4), custom_ops="forbid")


def test_a_matrix_that_the_first_call_makes():
    class Cached(Stored):
        scaled = None

        def forward(self, x):
            if self.scaled is None:
                self.scaled = self.matrix._coalesced_(True) * 2
            return x @ self.scaled

    check(Cached(DENSE.to_sparse(), nn.Buffer), floats("n", 6), custom_ops="forbid")


def test_a_gradient_passes_through_a_product():
    def forces(edges, weights, x):
        with torch.enable_grad():
            weights, x = weights.detach().requires_grad_(), x.detach().requires_grad_()
            energy = torch.sparse.mm(adjacency(edges, weights, x), x).tanh().sum()
            return torch.autograd.grad(energy, x)

    check(forces, EDGES, WEIGHTS, FEATURES, custom_ops="forbid")


def test_edges_that_are_dropped_at_random():
    def model(edges, weights, x):
        kept = adjacency(edges, F.dropout(weights, 0.5), x).coalesce()
        return kept.indices(), (kept @ x).size(0) * x

    check(model, EDGES, WEIGHTS, FEATURES, custom_ops="forbid")


def test_a_large_matrix_is_never_dense():
    count = 300_000
    edges = torch.randint(count, (2, 1000), generator=torch.Generator().manual_seed(0))
    holder = nn.Module()
    holder.links = nn.Buffer(torch.sparse_coo_tensor(edges, torch.ones(1000), (count, count)))

    def spread(x):
        both = (holder.links + holder.links.t()).coalesce()
        return torch.sparse.mm(torch.sparse.softmax(both @ both * x[:, :1], 1), x)

    proto = check(Fn(spread, holder), floats(count, 2), sizes=({},), custom_ops="forbid")
    assert proto.ByteSize() < 500_000


def test_the_members_of_a_stored_matrix_have_its_name():
    model = Stored(DENSE.to_sparse(), nn.Buffer)
    proto = export(model, floats("n", 4), do_constant_folding=False)
    assert {"matrix.indices", "matrix.values"} <= {x.name for x in proto.graph.initializer}


def test_a_stored_matrix_is_no_input_of_a_file_without_weights():
    check(Stored(DENSE.to_sparse(), nn.Parameter), floats("n", 4), export_params=False)


@pytest.mark.parametrize("counts", [(1, 9, 0), (9, 1, 0)])
def test_one_edge_is_not_taken_for_coalesced(counts):
    def model(edges, weights, x):
        a = adjacency(edges, weights, x)
        return (a if a.is_coalesced() else a.coalesce()).values().square().sum() + a @ x

    check(model, EDGES, WEIGHTS, FEATURES, sizes=[{"t": 2, "w": count} for count in counts])


@pytest.mark.parametrize("checks", [None, False])
def test_a_probe_with_too_few_nodes_is_left_out(checks):
    edges = torch.tensor([[0, 300], [300, 1]])

    def model(x):
        size = (x.size(0), x.size(0))
        a = torch.sparse_coo_tensor(edges, torch.ones(2), size, check_invariants=checks)
        return a.to_dense() * x

    report = symport.export(model, torch.ones(301), io.BytesIO(), dynamic_axes={"x": {0: "nodes"}})
    assert report.is_verified
    assert "nodes=1" not in dict(report.verified)
    assert not torch.sparse.check_sparse_tensor_invariants.is_enabled()


def test_a_write_to_the_values_shows_in_the_matrix():
    def model(edges, weights, x):
        values = weights * 2
        a = adjacency(edges, values, x)
        values.add_(1)
        return a @ x

    check(model, EDGES, WEIGHTS, FEATURES)


def test_a_function_takes_a_sparse_argument():
    class Spread(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, x):
            return a @ x

    def model(edges, weights, x):
        return Spread.apply(adjacency(edges, weights, x), x)

    check(model, EDGES, WEIGHTS, FEATURES, custom_ops="forbid")


def test_a_matrix_of_another_size_raises():
    session = stock_session(
        export(lambda x: DENSE.to_sparse() @ x, Input(("k", 2), lambda *_: torch.ones(4, 2)))
    )
    with pytest.raises(Exception, match="Reshape"):
        run(session, torch.ones(5, 2))


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda a: a, "to_dense"),
        (lambda a: (a + a.t())._values(), "coalesce"),
        (lambda a: a.zero_().to_dense(), "writes to a sparse tensor"),
    ],
)
def test_what_a_file_cannot_have_is_refused(fn, message):
    with pytest.raises(symport.ExportError, match=message):
        export(lambda *args: fn(adjacency(*args)), EDGES, WEIGHTS, FEATURES)


def test_a_sparse_input_is_refused():
    with pytest.raises(symport.ExportError, match="Pass its indices and values"):
        symport.export(torch.mm, (DENSE.to_sparse(), torch.ones(4, 2)), io.BytesIO())


def test_a_stored_matrix_is_left_as_it_was():
    model = Stored(DENSE.to_sparse(), nn.Buffer)
    model.forward = lambda x: model.matrix.values().clamp_(max=1).sum() + model.matrix @ x
    symport.export(model, torch.ones(4, 2), file := io.BytesIO(), input_names=["in0"])
    assert torch.equal(model.matrix.to_dense(), DENSE)
    (got,) = run(stock_session(onnx.load_from_string(file.getvalue())), torch.ones(4, 2))
    torch.testing.assert_close(got, model(torch.ones(4, 2)))
