from functools import partial

import pytest
import torch
import torch.nn.functional as F
from support import check, floats, op_types, row, table, uniform

IMAGE = floats("n", 2, "h", "w")
VOLUME = floats("n", 2, "t", "h", "w")
GRID = uniform("n", 3, "t", 2, low=-2.5, high=2.5)


def resize(name, x=IMAGE, **how):
    return row(name, partial(F.interpolate, **how), x)


def sample(mode, padding_mode, align_corners):
    how = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    name = f"{mode}_{padding_mode}_{align_corners}"
    return row(name, partial(F.grid_sample, **how), IMAGE, GRID, opsets=(11, 16, 23))


test_resize = table(
    resize("nearest_by_factor", scale_factor=(3, 2)),
    resize("nearest_by_fraction", scale_factor=0.7),
    resize("nearest_exact", size=(5, 17), mode="nearest-exact"),
    resize("linear", floats("n", 2, "h"), size=1, mode="linear"),
    resize("bilinear_by_factor", scale_factor=(0.5, 1.5), mode="bilinear"),
    resize("bilinear_by_fraction", scale_factor=(1.1, 0.6), mode="bilinear"),
    resize("aligned", scale_factor=1.7, mode="bilinear", align_corners=True),
    resize("trilinear", VOLUME, size=(3, 9, 4), mode="trilinear"),
    resize("bicubic", size=(9, 4), mode="bicubic"),
    resize("bicubic_by_fraction", scale_factor=1.3, mode="bicubic"),
    resize("antialiased", size=(3, 14), mode="bilinear", antialias=True),
    resize("antialiased_cubic", scale_factor=0.45, mode="bicubic", antialias=True),
    resize("lanczos", size=(4, 9), mode="lanczos", antialias=True),
    resize("area", size=(3, 4), mode="area"),
    *(
        row(
            f"{mode}_by_a_computed_factor",
            lambda x, mode=mode: F.interpolate(x, scale_factor=12 / x.size(2), mode=mode),
            IMAGE,
        )
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
    ),
    row("by_a_computed_integer", lambda x: F.interpolate(x, scale_factor=x.size(2) // 4), IMAGE),
    row(
        "to_a_size",
        lambda x, y: F.interpolate(x, y.shape, mode="bilinear"),
        IMAGE,
        floats("w", "t"),
    ),
)

test_grid_sample = table(
    sample("bilinear", "zeros", False),
    sample("bilinear", "reflection", True),
    sample("nearest", "border", False),
    sample("bicubic", "zeros", True),
    sample("bicubic", "border", False),
    sample("bicubic", "reflection", False),
    sample("bicubic", "reflection", True),
    row(
        "volume_in_float64",
        partial(F.grid_sample, padding_mode="reflection", align_corners=False),
        VOLUME.map(torch.Tensor.double),
        uniform("n", 2, 1, "t", 3, low=-2.5, high=2.5, dtype=torch.float64),
        tolerance=1e-12,
    ),
    row("affine", lambda a, x: F.affine_grid(a, x.shape, False), floats("n", 2, 3), IMAGE),
    row("affine_aligned", lambda a, x: F.affine_grid(a, x.shape, True), floats("n", 3, 4), VOLUME),
)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_same_pixel_at_every_size(mode):
    sizes = [{"h": h, "w": w} for h in range(2, 50, 3) for w in range(3, 90, 4)]
    fit = lambda x, y: F.interpolate(x, y.shape, mode=mode)  # noqa: E731
    check(fit, floats(1, 1, "h"), floats("w"), sizes=sizes, tolerance=0)


def test_nearest_exact_breaks_ties_as_in_small_and_large_images():
    sizes = [{"h": h, "w": w} for h in (2, 4) for w in (41, 47, 55, 83, 165, 167, 171, 189, 197)]
    fit = lambda x, y: F.interpolate(x, y.shape, mode="nearest-exact")  # noqa: E731
    check(fit, floats(1, 1, 1, "h"), floats(1, "w"), sizes=sizes, tolerance=0)


@pytest.mark.parametrize("factor", [1.1, 2.1])
def test_nearest_where_the_factor_rounds_to_a_whole_one(factor):
    sizes = [{"h": 20, "w": 30}, {"h": 5, "w": 6}, {"h": 5, "w": 200}, {"h": 9, "w": 11}]
    grow = partial(F.interpolate, scale_factor=factor)
    check(grow, floats(1, 1, "h", "w"), sizes=sizes, tolerance=0)
    check(grow, floats(1, 1, "h"), sizes=sizes, tolerance=0)


def test_doubling_is_one_node():
    assert op_types(check(torch.nn.Upsample(scale_factor=2), IMAGE)) == ["Resize"]


def test_an_area_resize_that_leaves_nothing_of_one_row():
    check(lambda x: F.interpolate(x, scale_factor=0.5, mode="area"), floats("n", 2, "h", "w"))


@pytest.mark.parametrize(("factor", "height"), [(1.15, 100), (0.7, 90)])
def test_a_recomputed_size_is_rounded_as_in_eager(factor, height):
    def model(x):
        return F.interpolate(x, scale_factor=factor, mode="bilinear", recompute_scale_factor=True)

    check(model, floats(1, 1, "h", 8), sizes=[{"h": 32}, {"h": height}])
