import torch
import torch.nn.functional as F
from support import check, floats, ints, op_types, row, table
from torch import nn

torch.manual_seed(0)
IMAGE = floats("n", 4, "h", "w")
VOLUME = floats("n", 2, "t", "h", "w")

test_convolution = table(
    row("conv1d", nn.Conv1d(3, 4, 3, stride=2, padding=2, dilation=2), floats("n", 3, "h")),
    row("groups", nn.Conv2d(4, 6, (3, 2), (1, 2), groups=2, bias=False), IMAGE),
    row("conv3d", nn.Conv3d(2, 3, 2, padding=(1, 0, 1)), VOLUME),
    row("same_with_even_kernel", nn.Conv2d(4, 2, (2, 4), padding="same", dilation=(3, 1)), IMAGE),
    row("valid", nn.Conv2d(4, 2, 3, padding="valid"), IMAGE),
    row("unbatched", nn.Conv2d(4, 2, 3), floats(4, "h", "w")),
    row("wide_output_padding", nn.ConvTranspose2d(4, 2, 3, 2, 1, (1, 2), dilation=3), IMAGE),
    row("transposed", nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), groups=2, dilation=2), IMAGE),
    row("dynamic_kernel", F.conv1d, floats(2, 3, "h"), floats("n", 3, "t")),
    row("integers", F.conv1d, ints("n", 3, "h"), ints(2, 3, 2)),
    row("tbc", lambda *x: F.conv_tbc(*x, 1), floats("t", "n", 3), floats(2, 3, 4), floats(4)),
)

test_patches = table(
    row("unfold", lambda x: F.unfold(x, (2, 3), (2, 1), 1, (1, 2)), IMAGE),
    row("unfold_unbatched", lambda x: F.unfold(x, 2), floats(3, "h", "w")),
    row(
        "fold",
        lambda x: F.fold(F.unfold(x, 3, 2, 1, 2), x.shape[2:], 3, 2, 1, 2),
        IMAGE,
        opsets=(18, 23),
    ),
)

test_padding = table(
    row("constant", lambda x: F.pad(x, (1, -2, -1, 3), value=1.5), IMAGE),
    row("to_a_multiple", lambda x: F.pad(x, (0, -x.size(3) % 4)), IMAGE),
    row("either_sign", lambda x: F.pad(x, (x.size(2) - x.size(3), 1)), IMAGE),
    row("reflect", lambda x: F.pad(x, (3, -4, 1, 2), "reflect"), IMAGE),
    row("reflect_symbolic", lambda x: F.pad(x, (x.size(0), 1), "reflect"), floats("n", 2, "h")),
    row("replicate", lambda x: F.pad(x, (2, 0, -1, 1, 1, 3), "replicate"), VOLUME),
    row("circular", lambda x: F.pad(x, (2, -1, 3, x.size(0)), "circular"), IMAGE),
    row(
        "pad_sequence",
        lambda *items: nn.utils.rnn.pad_sequence(items, True, -1, "left"),
        floats("h", 2),
        floats("w", 2),
    ),
)


def test_a_convolution_is_one_node():
    assert op_types(check(nn.Conv2d(4, 2, 3, padding="same"), IMAGE)) == ["Conv"]
