import functools

import support
import torch
from support import floats, ints, table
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

bundled, raw = torch.ops.symport, torch.ops.torchvision
row = functools.partial(support.row, sizes=SIZES)
double = torch.float64
with_nan = scores().map(lambda s: s.masked_fill(s > 1, torch.nan))
labels = ints("k", low=-1, high=2)

test_boxes = table(
    row("nms", lambda b, s: [ops.nms(b, s, t) for t in (0, 0.3, 0.5, 2)], boxes(), with_nan),
    row("nms_double", lambda b, s: ops.nms(b, s, 0.3), boxes(double), scores(double)),
    row("nms_negative_threshold", lambda b, s: bundled.nms(b, s, -1), boxes(), scores()),
    row("batched_nms", lambda *args: bundled.batched_nms(*args, 0.3), boxes(), scores(), labels),
    row(
        "batched_nms_double",
        lambda *args: bundled.batched_nms(*args, 0.3),
        boxes(double),
        scores(double),
        labels,
    ),
    row("torchvision_batched_nms", lambda *a: ops.batched_nms(*a, 0.3), boxes(), scores(), labels),
    row(
        "box_iou_rotated",
        lambda a, b: (ops.box_iou(a, b, "cxcywhr"), bundled.box_iou_rotated(b, a)),
        rotated_boxes(),
        rotated_boxes(7),
    ),
    row("nms_rotated", lambda b, s: bundled.nms_rotated(b, s, 0.2), rotated_boxes(), scores()),
)


def pooling(name, *variants, dtype=torch.float32):
    def pool(x, rois):
        calls = ((space, options) for space in (raw, bundled) for options in variants or [()])
        return [getattr(space, name)(x, rois, 0.5, 3, 2, *options) for space, options in calls]

    return row(f"{name}_{dtype}", pool, images(12, dtype), regions(dtype))


test_regions = table(
    pooling("roi_align", (-1, False), (-1, True), (2, False), (2, True)),
    pooling("roi_align", (0, True), dtype=double),
    pooling("roi_pool"),
    pooling("roi_pool", dtype=double),
    pooling("ps_roi_align", (-1,), (2,)),
    pooling("ps_roi_pool"),
)


def deform(x, offset, weight, bias, mask):
    return [
        (f(x, offset, weight, bias, mask=mask, **WINDOW), f(x, offset[:, :12], weight, **WINDOW))
        for f in (ops.deform_conv2d, bundled.deform_conv2d)
    ]


def attend(*args):
    return bundled.ms_deform_attn(*args)


test_deformable = table(
    row(
        "deform_conv2d",
        deform,
        images(4),
        deformation(24),
        floats(6, 2, 3, 2),
        floats(6),
        deformation(12),
    ),
    row("ms_deform_attn", attend, *attention_inputs(), opsets=(14, 20, 23)),
    # Before opset 14, Reshape cannot be told that an axis is empty.
    row("ms_deform_attn_old", attend, *attention_inputs(), opsets=(11,), sizes=SIZES[:-1]),
)
