"""The backward operators that autograd.grad records when forward calls it."""

from functools import partial

import torch
import torch.nn.functional as F
from support import floats, ints, row, table, uniform

IMAGE = floats("n", 4, "h", "w")
CHANNELS = floats(4)
ROWS = floats("n", 5)
HEADS = floats("n", 2, "t", 4)


def gradient(name, fn, *inputs, **how):
    def differentiate(*args):
        with torch.enable_grad():
            args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
            wanted = [x for x in args if x.requires_grad]
            return torch.autograd.grad(fn(*args, **how).sin().sum(), wanted)

    return row(name, differentiate, *inputs, opsets=(20,), tolerance=1e-3)


def against_half(loss):
    return lambda x: loss(x, torch.full_like(x, 0.5))


def warp(x, theta, **how):
    return F.grid_sample(x, F.affine_grid(theta, x.shape, False), align_corners=False, **how)


test_gradients = table(
    gradient("conv", F.conv2d, IMAGE, floats(6, 2, 3, 2), floats(6), stride=3, padding=1, groups=2),
    gradient(
        "transposed",
        F.conv_transpose2d,
        IMAGE,
        floats(4, 3, 2, 3),
        stride=2,
        output_padding=1,
        groups=2,
    ),
    gradient("max_pool", F.max_pool2d, IMAGE, kernel_size=3, stride=2),
    gradient("avg_pool", F.avg_pool2d, IMAGE, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    gradient("adaptive_avg_pool", F.adaptive_avg_pool2d, IMAGE, output_size=(3, 4)),
    gradient(
        "batch_norm", lambda x, *p: F.batch_norm(x, None, None, *p, True), IMAGE, CHANNELS, CHANNELS
    ),
    gradient("group_norm", lambda x, *p: F.group_norm(x, 2, *p), IMAGE, CHANNELS, CHANNELS),
    gradient("layer_norm", lambda x, *p: F.layer_norm(x, [4], *p), HEADS, CHANNELS, CHANNELS),
    gradient("reflect", F.pad, IMAGE, pad=(2, 1, -1, 3), mode="reflect"),
    gradient("replicate", F.pad, IMAGE, pad=(2, 1, -1, 3), mode="replicate"),
    gradient("nearest", F.interpolate, IMAGE, scale_factor=2),
    gradient("nearest_by_fraction", F.interpolate, floats("n", 2, "h"), scale_factor=1.1),
    gradient("bicubic", F.interpolate, IMAGE, size=(5, 9), mode="bicubic"),
    gradient("warp", warp, IMAGE, floats("n", 2, 3), padding_mode="reflection"),
    gradient("cubic_warp", warp, IMAGE, floats("n", 2, 3), mode="bicubic"),
    gradient("attention", F.scaled_dot_product_attention, HEADS, HEADS, HEADS, is_causal=True),
    gradient("cross_entropy", F.cross_entropy, ROWS, ints("n", high=5)),
    gradient("mse", F.mse_loss, ROWS, ROWS),
    gradient("smooth_l1", against_half(F.smooth_l1_loss), ROWS),
    gradient("huber", against_half(partial(F.huber_loss, delta=0.4)), ROWS),
    gradient("soft_margin", against_half(F.soft_margin_loss), ROWS),
    gradient("binary_cross_entropy", against_half(F.binary_cross_entropy), uniform("n", 5)),
)
