"""Third-party models as their libraries ship them, shrunk and with random weights."""

import pytest
import timm
import torch
import transformers
from support import (
    Fn,
    Input,
    check,
    declared_shape,
    floats,
    ints,
    op_types,
    uniform,
)
from symport.testing import assert_exports
from timm.layers import pool2d_same
from torch_geometric.nn import GATConv
from torchvision import models
from torchvision.models import detection

# An ordinary model needs no check and no warning.
pytestmark = pytest.mark.filterwarnings("error::symport.ExportWarning")

PICTURES = ({"n": 2, "h": 32, "w": 48}, {"n": 1, "h": 57, "w": 35})
IMAGE = uniform("n", 3, "h", "w")
IDS = ints("n", "t", low=3, high=50)
SMALL = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
}


def mask(axis):
    """Each row has one more step of padding on its left."""
    return Input(("n", axis), lambda shape, _: torch.ones(shape, dtype=torch.int64).triu())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_resnet_is_little_more_than_its_convolutions():
    proto = check(timm.create_model("test_resnet"), IMAGE, sizes=PICTURES)
    assert not {"BatchNormalization", "Shape", "If"} & set(op_types(proto))
    assert declared_shape(proto.graph.output[0]) == ["n", 1000]


def test_same_padding_follows_the_size():
    layers = timm.layers.Conv2dSame(3, 4, 3, 2), pool2d_same.MaxPool2dSame(3, 2)
    check(torch.nn.Sequential(*layers, timm.layers.AvgPool2dSame(2, 2)), IMAGE, sizes=PICTURES)


@pytest.mark.parametrize("name", ["test_efficientnet", "test_convnext"])
def test_at_several_opsets(name):
    options = {"dynamic_axes": {"x": {0: "n", 2: "h", 3: "w"}}, "sizes": PICTURES}
    assert_exports(timm.create_model(name), torch.rand(2, 3, 40, 32), opsets=(13, 23), **options)


def test_shifted_windows():
    model = models.SwinTransformer([4, 4], 8, [2], [2], [2, 2], num_classes=5)
    check(model, IMAGE, sizes=[*PICTURES, {"n": 1, "h": 8, "w": 20}])


def test_masks_are_pasted_by_code_that_is_scripted_during_the_trace():
    def paste(masks, corners):
        boxes = torch.cat([corners, corners + 4], 1)
        return detection.roi_heads.paste_masks_in_image(masks, boxes, torch.tensor([12, 14]))

    check(paste, uniform("n", 1, 5, 5), ints("n", 2, high=6).map(lambda k: k + 0.25))


def test_bert():
    model = transformers.BertModel(transformers.BertConfig(**SMALL))
    proto = check(model, IDS, mask("t"))
    assert "If" not in op_types(proto)
    assert declared_shape(proto.graph.output[0]) == ["n", "t", 16]


def test_llama_prefills_and_decodes_with_one_file():
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_key_value_heads=2, **SMALL))

    def step(ids, attended, *past):
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = model(ids, attended, past_key_values=cache).logits
        return logits, [(layer.keys, layer.values) for layer in cache.layers]

    steps = [(2, 3, 5), (3, 1, 9), (1, 6, 0)]
    sizes = [{"n": n, "t": new, "past": old, "all": new + old} for n, new, old in steps]
    check(Fn(step, model), IDS, mask("all"), *[floats("n", 2, "past", 4)] * 4, sizes=sizes)


def test_graph_attention_needs_no_check_for_a_graph_without_edges():
    edges = ints(2, "t", high="h")
    proto = check(GATConv(3, 2, heads=2), floats("h", 3), edges)
    assert "symport.checks" not in {entry.key for entry in proto.metadata_props}


def test_wav2vec2_declares_its_number_of_frames():
    stem = {"conv_dim": [8], "conv_stride": [2], "conv_kernel": [3], "num_conv_pos_embeddings": 3}
    model = transformers.Wav2Vec2Model(
        transformers.Wav2Vec2Config(feat_extract_norm="layer", **stem, **SMALL)
    )
    sizes = [{"n": 2, "t": 20}, {"n": 1, "t": 33}]
    proto = check(model, floats("n", "t"), mask("t"), sizes=sizes)
    assert declared_shape(proto.graph.output[0]) == ["n", "floor((t + 1)/2) - 1", 16]


def test_a_test_of_the_length_that_changes_nothing_is_no_precondition():
    config = transformers.Dinov2Config(image_size=16, patch_size=8, **SMALL)
    proto = check(transformers.Dinov2Model(config), IMAGE, sizes=PICTURES)
    assert "symport.preconditions" not in {entry.key for entry in proto.metadata_props}
