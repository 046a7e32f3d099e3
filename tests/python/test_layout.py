"""The C++ folders include only those that docs/architecture.md puts below them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [
    "ir",
    "kernels",
    "symbolics",
    "passes",
    "exporter/options.h",
    "exporter/trace",
    "exporter/lowering",
    "exporter/proto",
    "exporter/verify",
    "exporter/resolve",
    "exporter/precision",
    "exporter/driver",
    "exporter/torch",
    "runtime",
    "api",
    "bindings",
]


def layer_of(path):
    (place,) = [i for i, layer in enumerate(LAYERS) if f"{path}/".startswith(f"{layer}/")]
    return place


def includes():
    tops = {layer.partition("/")[0] for layer in LAYERS}
    for file in (x for top in tops for x in (ROOT / top).rglob("*") if x.suffix in (".h", ".cpp")):
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.M):
            if header.partition("/")[0] in tops:
                yield str(file.relative_to(ROOT)), header


def test_no_folder_includes_a_later_one():
    pairs = list(includes())
    assert len(pairs) > 500
    assert [(file, header) for file, header in pairs if layer_of(header) > layer_of(file)] == []
