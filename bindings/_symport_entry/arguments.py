"""The command line's options and their help."""

import argparse
import ast
import importlib.metadata
import json
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

_EXIT_CODES = """\
exit codes:
  0    done
  1    refused, or the file is not shown to agree with its model or to suit its target
  2    a mistake in the command, or a file that cannot be read or written
  3    the model's own code raised
  4    a fault of symport
  130  interrupted
"""

_MODELS_AND_INPUTS = """\
MODEL is one of:
  net.py:NAME, package.module:NAME   a module, its class, or a function that makes it
  model.pt, model.pt2                a TorchScript archive, an ExportedProgram
  hf:NAME, timm:NAME, torchvision:NAME

an input is NAME:DTYPE[AXES] or NAME:DTYPE[AXES]=LOW..HIGH. A named axis is dynamic:
  image:float32[batch=2,3,224,224]
  ids:int64[batch=2,length=16]=0..999
the tensors of a tuple or a dict are named like state.0 and state.1, or batch.image
a file of inputs (.npz, .npy, .pt, .safetensors) is FILE, NAME=FILE or NAME:DTYPE=FILE
"""

_EXAMPLES = {
    "export": """\
  symport export timm:resnet18 -o resnet18.onnx
  symport export hf:google-bert/bert-base-uncased --report bert.html
  symport export hf:HuggingFaceTB/SmolLM2-135M-Instruct -o smollm/
  symport export hf:HuggingFaceTB/SmolLM2-135M-Instruct -o q4/ --target onnxruntime --quantize int4
  symport export net.py:Net --weights net.safetensors --input 'x:float32[batch=2,16]'
  symport export scripted.pt --input example.npz --dynamic x:0=batch --opset 17
""",
    "verify": """\
  symport verify resnet18.onnx timm:resnet18
  symport verify net.onnx net.py:Net --weights net.pt --sizes batch=1 --sizes batch=64
""",
    "inspect": "  symport inspect model.onnx\n  symport inspect model.onnx --target tensorrt:8.6\n",
    "kernels": "  symport kernels model.onnx kernels/\n",
    "ops": "  symport ops\n  symport ops conv 'aten::linalg_*'\n",
    "run": """\
  symport run convert.py --checkpoint best.pt
  symport run --opset 17 -m package.convert --checkpoint best.pt
""",
    "build-thin": "  symport build-thin\n  CXX=g++-13 symport build-thin\n",
}


_TARGETS = "onnxruntime, tensorrt, openvino, opencv or tract; a release may follow: tensorrt:8.6"
_LIBRARY = "a library of operators for ONNX Runtime, which runs the named custom nodes"
# The shell leaves the ~ in --weights=~/net.pt.
_FILE: dict[str, Any] = {"metavar": "FILE", "type": os.path.expanduser}


class _Mistake(Exception):
    def __init__(self, parser: argparse.ArgumentParser, message: str) -> None:
        super().__init__(message)
        self.program = parser.prog


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        settings |= {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
        super().__init__(**settings)

    def error(self, message: str) -> NoReturn:
        raise _Mistake(self, message)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    argv = sys.argv[1:] if argv is None else argv
    try:
        return _parser().parse_args(argv or ["--help"])
    except _Mistake as mistake:
        if "--json" in argv:
            print(json.dumps({"error": {"kind": "usage", "message": str(mistake)}}))
        print(f"{mistake.program}: {mistake}\nSee {mistake.program} --help.", file=sys.stderr)
        raise SystemExit(2) from None


def _parser() -> argparse.ArgumentParser:
    firsts = "".join(lines.splitlines(keepends=True)[0] for lines in _EXAMPLES.values())
    parser = _Parser(
        prog="symport",
        description="Exports PyTorch models to ONNX, and checks the result against PyTorch.",
        epilog=f"examples:\n{firsts}\n{_EXIT_CODES}",
    )
    parser.add_argument("--version", action="version", version=f"symport {_version()}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, notes: str = "") -> argparse.ArgumentParser:
        epilog = f"{notes}examples:\n{_EXAMPLES[name]}\n{_EXIT_CODES}"
        sub: argparse.ArgumentParser = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=epilog
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        sub.add_argument("--traceback", action="store_true", help="show an error's traceback")
        return sub

    export = command("export", "export a model and verify it", _MODELS_AND_INPUTS + "\n")
    _add_model(export)
    _add_file_options(export)
    _add_export_options(export)
    _add_precision(export)
    _add_tolerance(export)

    verify = command("verify", "compare any ONNX file with its model", _MODELS_AND_INPUTS + "\n")
    verify.add_argument("file", metavar="FILE", help="the ONNX file")
    _add_model(verify)
    _add_tolerance(verify).add_argument(
        "--sizes",
        action="append",
        type=axis_sizes,
        metavar="AXIS=N,...",
        help="run at these sizes, in place of the chosen ones; may be repeated",
    )

    verify.add_argument("--runtime", metavar="NAME", help="onnxruntime, openvino, opencv or tract")
    verify.add_argument("--library", **_FILE, help=_LIBRARY)
    verify.add_argument(
        "--without-outputs",
        type=_names,
        default=[],
        metavar="NAME,...",
        help="outputs of the model that the file is meant to lack",
    )

    inspect = command("inspect", "describe an ONNX file")
    inspect.add_argument("file", metavar="FILE")
    inspect.add_argument("--target", metavar="RUNTIME", help=f"say what is not taken by {_TARGETS}")

    kernels = command("kernels", "write a C++ project for a file's named custom nodes")
    kernels.add_argument("file", metavar="FILE", help="exported with --custom-ops named")
    kernels.add_argument(
        "folder", metavar="FOLDER", type=os.path.expanduser, help="your code stays"
    )

    command("ops", "list the PyTorch operators that are translated").add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="part of a name, or a glob"
    )

    run = command("run", "run a script, with symport in the place of torch.onnx.export")
    _add_export_options(run)
    run.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    run.add_argument("script", metavar="SCRIPT", help="symport's own options come before it")
    remainder = run.add_argument("script_arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT")
    remainder.required = False

    command("build-thin", "compile symport's thin library for a PyTorch that it does not know")
    return parser


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="see below")
    add = parser.add_argument_group("model").add_argument
    add("--weights", **_FILE, help="a checkpoint or safetensors, or their shards' index or folder")
    add("--weights-key", metavar="KEY", help="where they lie in it, if it has several sets")
    add("--random-weights", action="store_true", help="do not fetch a hub model's weights")
    add("--allow-pickle", action="store_true", help="load files that can run any code")
    add("--hf-class", metavar="NAME", help="such as AutoModel; default: the checkpoint's class")
    assignments: dict[str, Any] = {"action": "append", "default": [], "type": _assignment}
    add("--init", **assignments, metavar="NAME=VALUE", help="an argument of the constructor")
    add = parser.add_argument_group("inputs").add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("-i", "--input", **repeated, help="an input as below, or a file; may be repeated")
    add("--dynamic", **repeated, metavar="NAME:0=AXIS,...", help="make an input's axes dynamic")
    add("--keyword", **assignments, metavar="NAME=VALUE", help="a constant argument of forward")


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", **_FILE, help="default: the model's name, with .onnx; or FOLDER/ for hf:")
    add("--report", **_FILE, help="also write a report, as one HTML page")
    add("--output-names", type=_names, metavar="NAME,...", help="in order")
    add("--static", action="store_true", help="make no axis dynamic")
    add("--external-data", action="store_const", const=True, help="put the weights in FILE.data")


def _add_export_options(parser: argparse.ArgumentParser) -> None:
    """Each is stored under the name of symport.export's keyword, and is None unless given."""
    group = parser.add_argument_group("export")
    add, add_verify = group.add_argument, group.add_mutually_exclusive_group().add_argument
    off: dict[str, Any] = {"action": "store_const", "const": False}
    add(
        "--opset",
        dest="opset_version",
        type=int,
        metavar="N",
        help="the version of ONNX's operators",
    )
    add_verify("--no-verify", dest="verify", **off, help="skip verification")
    add_verify(
        "--verify-in-onnxruntime",
        dest="verify",
        action="store_const",
        const="onnxruntime",
        help="the default",
    )
    add("--target", metavar="RUNTIME", help=f"write the file for {_TARGETS}")
    add("--no-optimize", dest="optimize", **off, help="leave the graph unsimplified")
    add(
        "--custom-ops",
        type=str.lower,
        choices=("allow", "forbid", "named"),
        help="whether to write such nodes, and whether under their operators' own names",
    )
    add("--library", **_FILE, help=_LIBRARY)
    add("--state", type=str.lower, choices=("refuse", "io"), help="for state that forward keeps")
    add("--source-locations", action="store_const", const=True, help="store each node's line")
    add(
        "--no-assertions",
        dest="check_assertions",
        **off,
        help="do not test the asserts of the model",
    )
    add("--vouch", action="append", metavar="FILE:LINE", help="take what a line assumes to hold")


def _add_precision(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--dtype", type=str.lower, choices=("float32", "float16", "bfloat16"), help="of the layers")
    add(
        "--quantize",
        type=str.lower,
        choices=("int8", "int8-static", "int4"),
        help="store the weights so; int8-static also rounds the layers' inputs",
    )
    add(
        "--calibration",
        **_FILE,
        nargs="+",
        action="extend",
        help="real inputs: files as for --input, or for hf: a .txt with a text on each line",
    )
    add("--max-kl", type=float, metavar="NATS", help="the most that logits may lose")
    add("--min-cosine", type=float, metavar="X", help="the least that other outputs must keep")


def _add_tolerance(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("comparison")
    group.add_argument("--rtol", type=float, help="tolerance, as a share of each value")
    group.add_argument("--atol", type=float, help="tolerance, as a share of the largest value")
    return group


def axis_sizes(text: str) -> dict[str, int]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(
        name.strip() and size.strip().isdecimal() and len(size) < 12 for name, _, size in pairs
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is not like batch=1,length=64")
    return {name.strip(): int(size) for name, _, size in pairs}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _assignment(text: str) -> tuple[str, Any]:
    """The value is a Python literal, or else a string."""
    name, mark, value = (part.strip() for part in text.partition("="))
    if not mark or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not like num_classes=10")
    # As a string, "false" would be true.
    if value.lower() in ("true", "false", "null"):
        return name, json.loads(value.lower())
    try:
        return name, ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return name, value


def _version() -> str:
    try:
        return importlib.metadata.version("symport")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"
