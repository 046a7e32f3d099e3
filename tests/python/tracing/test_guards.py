"""What an example hides, and the ending that it gets."""

import enum
import inspect
import logging
import math
import random
import secrets
import types

import numpy as np
import pytest
import symport
import torch
from torch import nn

AXES = {"x": {0: "n", 1: "t"}}
CONFIG = types.SimpleNamespace(gains={128: 0.5, 256: 0.25})
GENERATOR = random.Random(0)
SIZES = [(2, 6), (1, 1), (3, 17), (1, 40), (2, 128), (2, 256), (1, 5001)]


class Length(enum.IntEnum):
    SHORT = 17
    LONG = 40


class Padded(enum.Enum):
    SHORT = 6
    LONG = 40

    @classmethod
    def _missing_(cls, _):
        return cls.SHORT


def export(model, **options):
    torch.manual_seed(0)
    return symport.export(model, torch.randn(2, 6), input_names=["x"], dynamic_axes=AXES, **options)


def metadata(exported):
    return {entry.key: entry.value for entry in exported.model_proto.metadata_props}


def logged(x):
    logging.getLogger("guards").debug("%d steps", x.size(1))
    assert x.dim() == 2, f"the shape is {x.shape}"
    return x + 1


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.by_length = {}

    def forward(self, x):
        if x.size(1) not in self.by_length:
            self.by_length[x.size(1)] = torch.arange(x.size(1))
        return x + self.by_length[x.size(1)]


def gradient_of_a_crop(x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(x[:, :200].mean() * 1000, x)[0]


ANSWERING = {
    "a_cache_by_length": Positions(),
    "the_gradient_of_a_crop": gradient_of_a_crop,
    "an_enum_with_a_default": lambda x: x * 2 if Padded(x.size(1)) is Padded.LONG else x + 1,
    "a_crop_that_acts_later": lambda x: x[:, :32] if x.size(1) > 16 else x,
    "a_far_threshold": lambda x: x * 2 if x.size(1) > 5000 else x + 1,
    "a_key_in_a_config": lambda x: x * CONFIG.gains.get(x.size(1), 1.0),
    "an_item_of_a_list": lambda x: x * [1.0, 2.0, 5.0][x.size(1) % 3],
    "an_enum": lambda x: x * 2 if x.size(1) == Length.LONG else x + 1,
    "a_test_of_the_type": lambda x: x * 2 if isinstance(x.size(1), int) else x,
    "equal_numbers": lambda x: x * torch.tensor([x.size(0), 2, x.size(1), 6]).cumsum(0).prod(),
    "numpy_on_a_size": lambda x: x * float(np.ceil(np.sqrt(x.size(1)))),
    "a_computed_factor": lambda x: nn.functional.interpolate(x[None], scale_factor=x.size(0)),
    "text_for_a_log": logged,
}


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("model", ANSWERING.values(), ids=ANSWERING)
def test_the_file_answers_at_every_size(model, verify):
    exported = export(model, verify=verify)
    assert not exported.checks and not exported.warnings
    for x in map(torch.randn, SIZES):
        torch.testing.assert_close(exported(x)[0], model(x))


def test_a_mask_of_ones_hides_no_branch():
    args, axes = (torch.randn(1, 4), torch.ones(1, 4)), {"x": {0: "n"}, "mask": {0: "n"}}
    exported = symport.export(
        lambda x, mask: x * mask if x.size(0) > 1 else x + 0, args, dynamic_axes=axes
    )
    assert exported(torch.ones(2, 4), torch.zeros(2, 4))[0].sum() == 0


def test_an_exit_that_the_example_never_takes():
    def model(tokens):
        total = torch.zeros(())
        for token in tokens:
            if token.item() == 99:
                break
            total = total + token
        return total

    assert symport.export(model, torch.tensor([1, 2, 3]))(torch.tensor([5, 99, 7]))[0] == 5


def test_a_test_for_one_step_that_changes_nothing_leaves_no_if():
    def model(x):
        return x[:, :1] if x.size(1) == 1 else x[:, -1:]

    assert "If" not in [node.op_type for node in export(model).model_proto.graph.node]


def windows(x):
    y = torch.zeros_like(x)
    for start in range(0, x.size(1), 512):
        y[:, start : start + 512] = x[:, start : start + 512].softmax(1)
    return y


def spelled_out(x):
    word = ""
    for _ in range(0, x.size(1), 512):
        word += "a"
    return x * len(word)


def factor(x):
    return torch.linalg.cholesky(x @ x.T)


def handled_by_the_caller(x):
    try:
        return factor(x)
    except RuntimeError:
        return x @ x.T


def seeded(x):
    return x + torch.randn(x.shape, generator=torch.Generator().manual_seed(0))


class Warming(nn.Module):
    step = 0

    def forward(self, x):
        self.step += 1
        return x * (self.step > 1000)


REFUSED = {
    "loop": (spelled_out, "the number of steps here follows the dynamic axis 't'"),
    "handler": (handled_by_the_caller, "a file has no `except`"),
    "seeded": (seeded, "a generator that forward seeds"),
    "counter": (Warming(), "forward assigns 'step'"),
    "data": (lambda x: x * math.gamma(x.abs().sum().item()), "symport cannot record"),
    "text": (lambda x: x * 2 if "777" in str(x.max()) else x, "becomes text"),
    "own_generator": (lambda x: x * 2 if GENERATOR.random() > 0.999 else x, "draws random"),
    "system": (lambda x: x * 2 if secrets.randbelow(999) == 0 else x, "draws random"),
    "pointer": (lambda x: x * ((x * 2).data_ptr() > 0), "address in memory"),
}


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize(("model", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_has_the_cause_the_line_and_its_source(model, cause, verify):
    with pytest.raises(symport.ExportError, match=rf"(?s){cause}.*test_guards\.py:\d+ \| \S"):
        export(model, verify=verify)


def test_a_refusal_in_a_library_names_the_users_line_first():
    signal = pytest.importorskip("scipy.signal")
    with pytest.raises(symport.ExportError, match=r"(?s)^\S+test_guards\.py:\d+: .*in.* a library"):
        export(lambda x: torch.as_tensor(signal.detrend(x)))


def test_a_write_to_what_is_a_copy_only_far_from_the_example_is_refused():
    def model(x):
        y = x + 0
        y[:, :2000].reshape(-1).add_(1)
        return y

    with pytest.raises(symport.ExportError, match="a view or a copy"):
        export(model)


def test_a_count_inside_an_argument_is_refused():
    def model(x, cache):
        cache["seen"] += 1
        return x

    with pytest.raises(symport.ExportError, match="changes the Python number 'seen'"):
        symport.export(model, (torch.ones(2), {"seen": 3}))


def test_a_declared_range_fixes_a_loops_count_and_is_checked():
    shapes = ({1: torch.export.Dim("t", min=1, max=512)},)
    exported = symport.export(windows, torch.randn(2, 6), dynamic_shapes=shapes)
    assert metadata(exported)["symport.declared"] == "1 <= t <= 512"
    torch.testing.assert_close(exported(x := torch.randn(2, 512))[0], windows(x))
    with pytest.raises(Exception, match="This model needs"):
        exported(torch.randn(2, 513))


def test_a_side_of_another_rank_is_checked_in_few_words():
    with pytest.warns(
        symport.ExportWarning, match=r"(?s)unless: n <= 128 .*rank 1 there.*\| exported ="
    ):
        exported = export(lambda x: x + 1 if math.ceil(x.size(0) / 128) <= 1 else x.sum(0))
    assert metadata(exported)["symport.checks"] == "n <= 128"
    with pytest.raises(Exception, match="This model needs n <= 128"):
        exported(torch.randn(129, 2))


def test_the_count_of_chunks_is_checked_in_plain_words():
    words = r"chunk at test_guards\.py:\d+ to give as many pieces"
    with pytest.warns(symport.ExportWarning, match=words):
        exported = export(lambda x: torch.cat([*filter(torch.is_tensor, x.chunk(2, 1))], 1))
    with pytest.raises(Exception, match=words):
        exported(torch.ones(2, 1))


def test_a_squeeze_of_a_computed_size_is_checked():
    with pytest.warns(symport.ExportWarning, match="The file raises"):
        exported = export(lambda x: x[:1, : x.size(1) - 5].squeeze())
    assert exported(torch.full((3, 6), 7.0))[0].tolist() == 7


def test_an_integer_past_64_bits_raises():
    exported = export(lambda x: x * (3 ** x.size(1) % 7))
    assert exported(torch.ones(1, 39))[0][0, 0] == 3**39 % 7
    with pytest.raises(Exception, match="64 bits"):
        exported(torch.ones(1, 41))


def test_the_report_and_the_metadata_name_a_line_that_is_vouched_for():
    def model(x):
        random.randint(0, 9)
        return x + 1

    line = inspect.getsourcelines(model)[1] + 1
    exported = export(model, vouch=[f"test_guards.py:{line}"])
    (guard,) = exported.guards
    assert guard.ending == "vouched" and guard.place.endswith(f"test_guards.py:{line}")
    assert f"test_guards.py:{line}" in metadata(exported)["symport.vouched"]


def test_an_encoder_has_zeros_at_its_padded_positions():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    exported = symport.export(encoder, (x,), kwargs={"src_key_padding_mask": padding & False})
    with torch.no_grad():
        wanted = encoder(x, src_key_padding_mask=padding)
    assert wanted[1, 3:].abs().sum() == 0
    torch.testing.assert_close(
        exported(x, src_key_padding_mask=padding)[0], wanted, rtol=1e-4, atol=1e-4
    )
