"""torch.ops.symport.* against torchvision, or against a formulation of their own."""

import itertools

import pytest
import symport  # noqa: F401  (defines the operators)
import torch
from support import floats, ints
from torchvision import ops
from vision_inputs import (
    SIZES,
    WINDOW,
    attention_inputs,
    boxes,
    deformation,
    images,
    regions,
    rotated_boxes,
    scores,
)

bundled = torch.ops.symport
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def assert_same(ours, theirs, *inputs):
    torch.manual_seed(0)
    for sizes in SIZES * 2:
        args = [spec.tensor(sizes) for spec in inputs]
        torch.testing.assert_close(ours(*args), theirs(*args), rtol=1e-4, atol=1e-4, equal_nan=True)


def greedy(overlaps, scores, threshold):
    kept = []
    for box in scores.argsort(descending=True, stable=True).tolist():
        if not (overlaps[kept, box].double() > threshold).any():
            kept.append(box)
    return torch.tensor(kept, dtype=torch.int64)


@each_dtype
@pytest.mark.parametrize("threshold", [0, 0.3, 0.5, 1.5])
def test_nms(threshold, dtype):
    ours, theirs = (lambda b, s, f=f: f(b, s, threshold) for f in (bundled.nms, ops.nms))
    assert_same(ours, theirs, boxes(dtype), scores(dtype))


def test_batched_nms():
    def theirs(b, s, labels):
        return greedy(ops.box_iou(b, b) * (labels == labels[:, None]), s, 0.3)

    inputs = boxes(), scores(), ints("k", low=-1, high=2)
    assert_same(lambda *args: bundled.batched_nms(*args, 0.3), theirs, *inputs)


def test_rotated_boxes():
    theirs = torch.ops.torchvision.box_iou_rotated
    assert_same(bundled.box_iou_rotated, theirs, rotated_boxes(), rotated_boxes(7))
    for threshold in (0, 0.3):
        assert_same(
            lambda b, s, t=threshold: bundled.nms_rotated(b, s, t),
            lambda b, s, t=threshold: greedy(theirs(b, b), s, t),
            rotated_boxes(),
            scores(),
        )


def test_rotated_boxes_with_shared_edges():
    others = [[0, 0, 4, 2, 0], [0, 0, 2, 4, 90], [0, 0, 4, 2, 90], [4, 0, 4, 2, 180], [0] * 5]
    b = torch.tensor(others, dtype=torch.float32)
    torch.testing.assert_close(
        bundled.box_iou_rotated(b[:1], b), torch.tensor([[1, 1, 1 / 3, 0, 0]])
    )


@each_dtype
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("roi_align", pair) for pair in itertools.product((-1, 2), (False, True))),
        ("roi_pool", ()),
        ("ps_roi_align", (-1,)),
        ("ps_roi_align", (2,)),
        ("ps_roi_pool", ()),
    ],
)
def test_regions(name, options, dtype):
    assert_same(
        lambda x, rois: getattr(bundled, name)(x, rois, 0.5, 3, 2, *options),
        lambda x, rois: getattr(ops, name)(x, rois, (3, 2), 0.5, *options),
        images(12, dtype),
        regions(dtype),
    )


def test_roi_align_has_gradients():
    torch.manual_seed(0)
    x, rois = images(2).tensor(SIZES[0]).requires_grad_(), regions().tensor(SIZES[0])
    pooled = bundled.roi_align(x, rois, 0.5, 2, 2), ops.roi_align(x, rois, 2, 0.5)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in pooled))


@pytest.mark.parametrize("roi", [[2, 0, 0, 1, 1], [-1, 0, 0, 1, 1], [0, 0, 0, torch.nan, 1]])
def test_impossible_region_is_refused(roi):
    with pytest.raises(RuntimeError, match="region 0"):
        bundled.roi_align(torch.ones(2, 1, 4, 4), torch.tensor([roi]).float(), 1, 2, 2)


def test_deform_conv2d():
    def of(f):
        return lambda x, offset, weight, bias, mask: (
            f(x, offset, weight, bias, mask=mask, **WINDOW),
            f(x, offset[:, :12], weight, **WINDOW),
            f(x[:0], offset[:0], weight, **WINDOW),
        )

    inputs = images(4), deformation(24), floats(6, 2, 3, 2), floats(6), deformation(12)
    assert_same(of(bundled.deform_conv2d), of(ops.deform_conv2d), *inputs)


def test_ms_deform_attn():
    def tent(place, size):
        return (1 - (place[..., None] * size - 0.5 - torch.arange(size)).abs()).relu()

    def theirs(value, shapes, starts, places, weights):
        total = 0
        for level, (height, width) in enumerate(shapes.tolist()):
            image = value.narrow(1, starts[level], height * width).unflatten(1, (height, width))
            x, y = places[:, :, :, level].unbind(-1)
            factors = weights[:, :, :, level], tent(y, height), tent(x, width), image
            total += torch.einsum("nqmp,nqmph,nqmpw,nhwmc->nqmc", *factors)
        return total.flatten(2)

    assert_same(bundled.ms_deform_attn, theirs, *attention_inputs())
