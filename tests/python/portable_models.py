"""Small models of many kinds, and how each fares in OpenVINO, OpenCV and tract.

    python portable_models.py [NAME ...]

It prints the table of docs/runtimes.md. `make sweep-runtimes` calls this.
"""

import sys
import tempfile
import warnings

import symport
import torch
import torchvision
from symport._runtime.targets import PACKAGES, answers_in, target_named
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn


class Net(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, *inputs):
        results = self.function(self.layer, *inputs)
        return results if isinstance(results, tuple) else (results,)


def floats(*sizes):
    return lambda batch: (torch.randn(batch, *sizes),)


def call(layer, x):
    return layer(x)


def vision(name):
    model = torchvision.models.get_model(name)
    # Fresh batch norms let the signal die out, and any answer would then agree.
    for norm in (x for x in model.modules() if isinstance(x, nn.BatchNorm2d)):
        norm.momentum = 1
    model(torch.randn(8, 3, 64, 64))
    return model


def text(kind):
    from hub.tiny_models import hf, tiny

    return tiny(kind, hf.AutoModel, use_cache=False)


def encode(layer, ids, mask):
    return layer(ids, attention_mask=mask)[0]


def tokens(batch):
    return torch.randint(3, 90, (batch, 9)), (
        torch.arange(9) < 9 - torch.arange(batch)[:, None]
    ).long()


def packed(layer, x, lengths):
    steps, (hidden, cell) = layer(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    return rnn.pad_packed_sequence(steps, True, total_length=7)[0], hidden, cell


def detect(layer, x):
    rows = layer(x)[0].flatten(1).T
    boxes = torch.cat([rows[:, :2] * 20, rows[:, :2] * 20 + rows[:, 2:4].sigmoid() * 30], 1)
    return boxes[torchvision.ops.nms(boxes, rows[:, 4], 0.5)]


def loop(layer, x):
    state = x[0]
    for row in x:
        state = (layer(state) + row).tanh()
    return state


IMAGE, MAPS, STEPS = floats(3, 64, 64), floats(8, 9, 9), floats(7, 16)
# By name: forward, what makes its layer, and what makes its inputs for a batch size.
MODELS = {
    "squeeze and excitation": (
        call,
        lambda: torchvision.ops.SqueezeExcitation(8, 4, scale_activation=nn.Hardsigmoid),
        MAPS,
    ),
    "gru": (lambda layer, x: layer(x)[0], lambda: nn.GRU(16, 8, batch_first=True), STEPS),
    "packed lstm": (
        packed,
        lambda: nn.LSTM(16, 8, batch_first=True, bidirectional=True),
        lambda batch: (*STEPS(batch), torch.tensor([4, 7, 2][:batch])),
    ),
    "topk": (lambda _, x: tuple(x.softmax(1).topk(3)), nn.Identity, floats(8)),
    "argmax": (lambda _, x: x.argmax(1), nn.Identity, MAPS),
    "nearest": (call, lambda: nn.Upsample(scale_factor=2), MAPS),
    "bilinear to a size": (call, lambda: nn.Upsample((12, 14), mode="bilinear"), MAPS),
    "grid sample": (
        lambda _, x: functional.grid_sample(x, x[:, :2].movedim(1, 3).tanh(), align_corners=False),
        nn.Identity,
        MAPS,
    ),
    "chunks": (lambda _, x: x.split([1, x.size(0) - 1])[1] * 2, nn.Identity, floats(4)),
    "encoder layer": (call, lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), STEPS),
    "branch on data": (lambda f, x: f(x) if x.mean() > 0 else -x, lambda: nn.Linear(16, 16), STEPS),
    "loop over the batch": (loop, lambda: nn.Linear(16, 16), floats(16)),
    "detector with NMS": (detect, lambda: nn.Conv2d(3, 5, 8, 8), IMAGE),
}
LARGER = {
    **{
        name: (call, lambda name=name: vision(name), IMAGE)
        for name in ("resnet18", "mobilenet_v3_small", "efficientnet_b0")
    },
    **{name: (encode, lambda name=name: text(name), tokens) for name in ("bert", "gpt2", "llama")},
}


def exported(name, path, is_static=False, **options):
    """Gives the model and what makes its inputs."""
    torch.manual_seed(0)
    function, layer, make = (MODELS | LARGER)[name]
    model = Net(function, layer()).eval().requires_grad_(False)
    names = [f"x{i}" for i in range(len(make(2)))]
    axes = {name: {0: "batch"} for name in names if not is_static}
    symport.export(model, make(2), path, input_names=names, dynamic_axes=axes, **options)
    return model, make


def outcome(name, runtime, path, **options):
    try:
        model, make = exported(name, path, **options)
    except symport.ExportError:
        return "refused"
    samples = [make(batch) for batch in (2, 3)]
    feeds = [{f"x{i}": x for i, x in enumerate(inputs)} for inputs in samples]
    answers = answers_in(target_named(runtime), path, feeds, 300)
    for inputs, (_, got, error) in zip(samples, answers, strict=True):
        if error or all(x.isnan().all() for x in got):
            return "fails"
        for ours, theirs in zip(got, model(*inputs), strict=True):
            if (
                ours.shape != theirs.shape
                or not (ours - theirs).abs().max() <= 2e-3 * theirs.abs().max()
            ):
                return "WRONG"
    return "ok"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Model |", " | ".join(target_named(x).title for x in PACKAGES), "|\n|---|---|---|---|")
    cells = []
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        for name in sys.argv[1:] or LARGER | MODELS:
            for runtime in PACKAGES:
                both = (
                    outcome(name, runtime, file.name),
                    outcome(name, runtime, file.name, target=runtime),
                )
                cells.append(" / ".join(dict.fromkeys(both)))
            print("|", " | ".join([name, *cells[-len(PACKAGES) :]]), "|", flush=True)
    sys.exit(any("WRONG" in cell for cell in cells))
