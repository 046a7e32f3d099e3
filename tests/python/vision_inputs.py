"""Boxes, regions and attention inputs for the tests of the bundled vision kernels."""

import torch
from support import Input, floats, uniform

# "k" counts boxes or regions, and is 0 in the last set.
SIZES = (
    {"n": 2, "k": 12, "h": 9, "w": 11},
    {"n": 3, "k": 40, "h": 14, "w": 8},
    {"n": 1, "k": 1, "h": 5, "w": 6},
    {"n": 1, "k": 0, "h": 5, "w": 6},
)


def boxes(dtype=torch.float32):
    """On a coarse grid, so that overlaps hit thresholds exactly. Some are flat or inside out."""

    def draw(shape, _):
        low = torch.randint(4, (shape[0], 2))
        return torch.cat([low, low + torch.randint(-1, 7, low.shape)], 1).to(dtype)

    return Input(("k", 4), draw)


def scores(dtype=torch.float32):
    """With ties, and of both signs."""
    return floats("k", dtype=dtype).map(lambda x: x.round(decimals=1))


def rotated_boxes(count="k", dtype=torch.float32):
    low, high = torch.tensor([[0, 0, 1, 1, -200], [8, 8, 7, 7, 200]], dtype=dtype)
    return uniform(count, 5, low=0, high=1, dtype=dtype).map(lambda x: torch.lerp(low, high, x))


def regions(dtype=torch.float32):
    """Corners fall on halves of pixels. Some regions are empty, and some leave the image."""

    def draw(shape, sizes):
        image = torch.randint(sizes["n"], (shape[0], 1))
        low = torch.randint(-6, 2 * sizes["w"], (shape[0], 2))
        return torch.cat([image, low, low + torch.randint(20, low.shape)], 1).to(dtype)

    return Input(("k", 5), draw)


def images(channels, dtype=torch.float32):
    return floats("n", channels, "h", "w", dtype=dtype)


def attention_inputs():
    """Two levels, of h by w and 2 by 3 pixels; two heads of three channels; four points."""
    return (
        Input(("n", "keys", 2, 3), lambda _, s: torch.randn(s["n"], s["h"] * s["w"] + 6, 2, 3)),
        Input((2, 2), lambda _, s: torch.tensor([[s["h"], s["w"]], [2, 3]])),
        Input((2,), lambda _, s: torch.tensor([0, s["h"] * s["w"]])),
        uniform("n", "k", 2, 2, 4, 2, low=-0.2, high=1.2),
        uniform("n", "k", 2, 2, 4),
    )


def deformation(channels):
    """For a 3 by 2 kernel with stride (2, 1), padding (1, 0) and dilation (1, 2)."""
    return Input(
        ("n", channels, "rows", "columns"),
        lambda _, s: 2 * torch.randn(s["n"], channels, (s["h"] + 1) // 2, s["w"] - 2),
    )


WINDOW = {"stride": (2, 1), "padding": (1, 0), "dilation": (1, 2)}
