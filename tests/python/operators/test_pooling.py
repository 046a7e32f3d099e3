import pytest
import torch
import torch.nn.functional as F
from support import Input, export, floats, ints, row, run, stock_session, table, uniform

IMAGE = floats("n", 2, "h", "w")
TIES = ints("n", 2, "h", "w", high=3).map(torch.Tensor.float)
VOLUME = floats("n", 2, "t", "h", "w")


def unpooled(x):
    return F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape[2:])


def fractional(pool, *sizes):
    return lambda x, samples: pool(x, 2, sizes, return_indices=True, _random_samples=samples)


test_max_pool = table(
    row("plain", lambda x: F.max_pool2d(x, 3, 2, 1), IMAGE),
    row("last_window_dropped", lambda x: F.max_pool2d(x, 2, 3, 1, ceil_mode=True), IMAGE),
    row("indices", lambda x: F.max_pool2d(x, 3, 2, 1, 1, True, True), TIES),
    row("dilated_ceil", lambda x: F.max_pool2d(x, 2, 3, 1, 3, True, True), TIES),
    row("unbatched", lambda x: F.max_pool1d(x, 2, return_indices=True), floats(3, "h")),
    row("volume", lambda x: F.max_pool3d(x, 2, ceil_mode=True, return_indices=True), VOLUME),
    row("integers", lambda x: F.max_pool2d(x, 3, 2, 1), ints("n", 2, "h", "w", low=-20, high=0)),
    row("unpool", unpooled, IMAGE),
    row("fractional", fractional(F.fractional_max_pool2d, 4, 3), IMAGE, uniform("n", 2, 2)),
    row("fractional3d", fractional(F.fractional_max_pool3d, 1, 4, 3), VOLUME, uniform("n", 2, 3)),
)

test_avg_pool = table(
    row("padding_counts", lambda x: F.avg_pool2d(x, 3, 2, 1), IMAGE),
    row("ceil", lambda x: F.avg_pool2d(x, 4, 3, 1, True), IMAGE),
    row("ceil_without_padding", lambda x: F.avg_pool2d(x, 4, 3, 1, True, False), IMAGE),
    row("divisor", lambda x: F.avg_pool3d(x, 3, 2, 1, True, divisor_override=5), VOLUME),
    row("integers", lambda x: F.avg_pool2d(x, 3, 2, 1, True), ints("n", 2, "h", "w", low=-9)),
    row("lp", lambda x: F.lp_pool1d(x, 2, 3), floats("n", 2, "h")),
)

# 3, 2 and 1 in turn.
WIDTH = Input((), lambda _, sizes: torch.tensor(sizes["n"]))


def of_width(name, pool, x=IMAGE):
    return row(name, lambda x, width: pool(x, int(width)), x, WIDTH)


test_varying_window = table(
    of_width("average", F.avg_pool1d, floats("n", 2, "h")),
    of_width("max", F.max_pool1d, floats(2, "h")),
    of_width("average_volume", lambda x, k: F.avg_pool3d(x, (k, 2, k + 1), 2), VOLUME),
    of_width("max_volume", lambda x, k: F.max_pool3d(x, k, ceil_mode=True), VOLUME),
    of_width("same_size", lambda x, k: F.avg_pool2d(x, 2 * k + 1, 1, k, False, False)),
    of_width("ceil", lambda x, k: F.avg_pool2d(x, k + 1, k + 2, 1, True)),
    of_width("divisor", lambda x, k: F.avg_pool2d(x, 3, k, 1, divisor_override=k)),
    of_width("indices", lambda x, k: F.max_pool2d(x, k + 1, k, k // 2, 1, True, True), TIES),
    of_width("dilation", lambda x, k: F.max_pool2d(x, 3, 2, 1, k)),
    of_width("infinite_edge", lambda x, k: F.avg_pool2d(x / 0, 2 * k, 1, k), uniform(1, "h", "w")),
    row("share_of_a_size", lambda x: F.avg_pool2d(x, (x.size(2) // 2, x.size(3) // 3)), IMAGE),
    row("pyramid", lambda x: F.max_pool2d(x, (x.size(2) + 2) // 3, x.size(2) // 3), IMAGE),
    row("whole_and_part", lambda x: F.max_pool2d(x, (x.size(2), x.size(3) // 2)), IMAGE),
    row("lp", lambda x: F.lp_pool1d(x, 2, x.size(2) // 2), floats("n", 2, "h")),
)


@pytest.mark.parametrize("width", [-1, 0, 7])
@pytest.mark.parametrize("pool", [F.avg_pool1d, F.max_pool2d])
def test_a_window_that_pytorch_rejects_raises(pool, width):
    session = stock_session(export(lambda x, k: pool(x, int(k)), floats(1, "h", "w"), WIDTH))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(session, torch.ones(1, 6, 6), torch.tensor(width))


# ONNX Runtime would move these zeros into the padding of the node that follows.
NEGATIVE = uniform("n", 2, "h", "w", low=-2, high=-1)
KERNEL = torch.linspace(-1, 1, 24).reshape(3, 2, 2, 2)


def framed(x):
    return F.pad(x, (1, 2, 0, 3))


test_after_zero_padding = table(
    row("max", lambda x: F.max_pool2d(F.pad(x, (0, 0, 0, 1)), (2, 1)), NEGATIVE),
    row("max_with_padding", lambda x: F.max_pool2d(framed(x), 5, 2, 1, ceil_mode=True), NEGATIVE),
    row("max_of_cast", lambda x: F.max_pool2d(framed(x.double()).float(), 4), NEGATIVE),
    row("max_unoptimized", lambda x: F.max_pool2d(framed(x) * 1, 4), NEGATIVE, optimize=False),
    row("average", lambda x: F.avg_pool2d(framed(x), 2), NEGATIVE),
    row("average_with_padding", lambda x: F.avg_pool2d(framed(x), 3, 2, 1), NEGATIVE),
    row("uncounted_padding", lambda x: F.avg_pool2d(framed(x), 5, 2, 1, True, False), NEGATIVE),
    row("convolution", lambda x: F.conv2d(framed(x), KERNEL, padding=1), NEGATIVE, optimize=False),
)

test_adaptive_pool = table(
    row("global", lambda x: F.adaptive_avg_pool2d(x, 1), IMAGE),
    row("even", lambda x: F.adaptive_avg_pool2d(x, (2, 3)), floats("n", 2, 4, 9)),
    row("uneven", lambda x: F.adaptive_avg_pool3d(x, (None, 3, 12)), VOLUME),
    row("uneven_static", lambda x: F.adaptive_avg_pool2d(x, (4, 6)), floats(2, 10, 4)),
    row("dynamic_target", lambda x: F.adaptive_avg_pool1d(x, x.size(0) + 1), floats("n", 2, "h")),
    row("max", lambda x: F.adaptive_max_pool2d(x, (3, 5), True), TIES),
    row("global_max", lambda x: F.adaptive_max_pool2d(x, 1, True), TIES),
)
