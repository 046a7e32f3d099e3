"""A check raises, or poisons every output in a runtime that reads past the end of a table."""

import numpy as np
import onnx
import pytest
import support
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from support import floats

pytestmark = pytest.mark.filterwarnings("ignore::symport.ExportWarning")


class Gather(OpRun):
    def _run(self, data, indices, axis=0):
        taken = np.take(data, indices % data.shape[axis], axis)
        return (
            np.asarray(
                taken - (abs(indices) >= data.shape[axis] + (indices < 0)).any(), data.dtype
            ),
        )


class GatherElements(Gather):
    pass


class GatherND(OpRun):
    def _run(self, data, indices, batch_dims=0):
        return (np.zeros(len(indices), data.dtype),)


def run_leniently(proto, *args):
    feed = {f"in{i}": x.numpy() for i, x in enumerate(args)}
    return ReferenceEvaluator(proto, new_ops=[Gather, GatherElements, GatherND]).run(None, feed)


def results(y):
    return y.sum(), y, y.half(), y.argmax(-1), (y > 0).to(torch.uint8), y == y, y.int().sum()


def on_data(x):
    return results(x.relu() if x.max() < 100 else x[0])


def on_size(x):
    return results(x[0] if x.size(0) == 7 else x.relu())


def on_labels(x, y, z):
    return results(x + y.sum() + z.sum())


CASES = {
    "data": (on_data, [floats("n", 4)], [torch.full((2, 4), 200.0)]),
    "size": (on_size, [floats("n", 4)], [torch.ones(7, 4)]),
    "first label": (
        on_labels,
        [floats("n", "t"), floats("n", "t"), floats("n")],
        [torch.ones(2, 3), torch.ones(2, 3), torch.ones(1)],
    ),
    "second label": (
        on_labels,
        [floats("n", "t"), floats("n", "t"), floats("n")],
        [torch.ones(2, 3), torch.ones(2, 4), torch.ones(2)],
    ),
}


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize("case", CASES)
def test_every_output_is_guarded(case, opset):
    model, inputs, outside = CASES[case]
    proto = support.check(model, *inputs, opset_version=opset, tolerance=1e-3)
    assert proto.ir_version == onnx.helper.find_min_ir_version_for(proto.opset_import)
    assert SymbolicShapeInference.infer_shapes(proto)
    with pytest.raises(Exception, match=r"This model needs (?!its checks)"):
        support.run(support.stock_session(proto), *outside)

    total, whole, half, index, byte, truth, count = run_leniently(proto, *outside)
    assert np.isnan(total) and np.isnan(whole).all() and np.isnan(half).all()
    assert (index == -(2**63)).all() and count == -(2**63)
    assert (byte == 255).all() and not truth.any()


def test_a_check_that_holds_changes_no_bit():
    proto = support.export(lambda x, y: (x, y), floats("n"), floats("n", dtype=torch.float64))
    x = torch.tensor([-0.0, 0.0, 1e-42, -torch.inf, 3e38])
    got = support.run(support.stock_session(proto), x, x.double())
    assert [y.numpy().tobytes() for y in got] == [y.numpy().tobytes() for y in (x, x.double())]


def test_labels_cost_one_node_for_each_further_input():
    def size(count):
        proto = support.export(lambda *x: x[0].relu(), *[floats("n", "t")] * count)
        return len(proto.graph.node)

    assert size(6) - size(2) == 4 and size(2) <= 18


@pytest.mark.parametrize(
    ("result", "is_needed"),
    [(lambda x: (x, x.long()), False), (lambda x: x.long(), True), (lambda x: (x, x > 0), True)],
)
def test_a_stricter_lookup_guards_results_that_show_no_poison(result, is_needed):
    proto = support.export(lambda x, y: result(x + y), floats("n"), floats("n"))
    assert ("GatherElements" in support.op_types(proto)) == is_needed
