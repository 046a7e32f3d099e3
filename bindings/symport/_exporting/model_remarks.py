"""What the report says of the model's Python side, of which the exporter knows nothing."""

from .._capture.program import Program
from .._inputs import naming
from .._structure import array_leaves


def notes(program: Program, in_onnx_export: bool) -> list[str]:
    lines = []
    if program.consulted_export_flag:
        lines.append(
            f"the model asked torch.onnx.is_in_onnx_export(), and was told {in_onnx_export}"
        )
    if dropped := naming.default_output_names(program.dropped_outputs):
        lines.append(
            f"results that are Python numbers or arrays are not in the file: {', '.join(dropped)}"
        )
    return lines


def _fixed_arrays(program: Program) -> list[str]:
    arrays = [leaf for leaf in array_leaves(program.arguments) if len(leaf.path) < 4]
    parameters = naming.parameter_names(program.model, len(program.arguments[0]))
    return [
        f"The argument {name!r} is a NumPy array, so the file has the example's values in its "
        "place. Pass a tensor to make it an input."
        for name in naming.default_input_names(arrays, parameters)
    ]


def warnings(program: Program, in_training: bool | None) -> list[str]:
    lines = _fixed_arrays(program)
    if program.depends_on_python_draws():
        lines.append(
            "forward draws random numbers with `random` or NumPy, and the file has those of one "
            "run. Draw them with PyTorch to get new ones on each call."
        )
    if in_training is False and (kinds := program.strays_in_training()):
        lines.append(
            f"The file has {' and '.join(kinds)} in training mode, from a module that the model "
            "calls but does not own. Call eval() on that module first."
        )
    return lines
