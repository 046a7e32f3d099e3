"""A model, its arguments and the names of their tensors, from the forms that users give."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .. import _C
from .._capture.model_state import weights_in
from .._capture.program import Program
from .._errors import UsageError
from .._patching import turn
from .._scopes import scoped
from .._structure import Leaf, array_leaves, tensor_leaves
from . import naming
from .devices import make_comparable
from .exported_program import as_model
from .matching import Unlike, tensors_in_place


@dataclasses.dataclass(frozen=True)
class Example:
    program: Program
    names: list[str]  # of program.inputs
    output_names: Sequence[str] | None = None
    dynamic_shapes: Any = None  # those that the model itself declares
    weight_names: Mapping[str, str] = dataclasses.field(default_factory=dict)  # new, by their own

    @classmethod
    def of(
        cls,
        model: Any,
        args: Any,
        *,
        kwargs: Mapping[str, Any] | None = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        dynamic_axes: Any = None,
        dynamo: bool = True,
        names_weights: bool = False,
        **_: Any,
    ) -> "Example":
        """Takes the arguments of `export`."""
        args, dynamic_shapes = as_arguments(args), None
        if isinstance(model, torch.export.ExportedProgram):
            model, args, kwargs, dynamic_shapes = as_model(model, args, kwargs)
        check_model(model)
        if isinstance(model, torch.nn.Module):
            model = dict(model.named_children()).get("_orig_mod", model)  # what torch.compile wraps
        if isinstance(model, getattr(torch.onnx, "ExportableModule", ())) and not (args or kwargs):
            declared: Any = model
            args, kwargs = declared.example_arguments()
            input_names = input_names or declared.input_names()
            output_names = output_names or declared.output_names()
            dynamic_shapes = declared.dynamic_shapes()
        if not isinstance(kwargs, Mapping | None):
            raise UsageError(f"kwargs must be a dict, and is {type(kwargs).__name__}")
        # As in torch.onnx.export, whose callers list input_names in that order.
        by_signature = not dynamo or bool(dynamic_axes)
        listed = input_names if isinstance(input_names, list | tuple) else ()
        keywords = _in_order(model, kwargs or {}, listed, by_signature)
        program = Program(model, args, keywords)
        if any(leaf.value.is_quantized for leaf in program.inputs):
            raise UsageError(
                "an input is a quantized tensor, which ONNX has no type for. Pass its real values, "
                "and quantize it in forward, as a QuantStub does."
            )
        parameters = naming.parameter_names(model, len(args))
        defaults = naming.default_input_names(program.inputs, parameters)
        count = len(defaults)
        weights = _first_weights(program.module, len(listed) - count if names_weights else 0)
        names = naming.choose_names(
            "input_names", input_names, defaults + weights, output_names or ()
        )
        weight_names = dict(zip(weights, names[count:], strict=True))
        return cls(program, names[:count], output_names, dynamic_shapes, weight_names)

    def borrow(self, training: bool | None, in_onnx_export: bool) -> None:
        """The program may run until the scope ends. The model and process are then as they were."""
        _C.hold(turn)
        make_comparable(
            dict(weights_in(self.program.module)) | dict(zip(self.names, self.tensors, strict=True))
        )
        self.program.get_ready(training, in_onnx_export)

    @scoped
    def exclusive(self, training: bool | None, in_onnx_export: bool) -> None:
        self.borrow(training, in_onnx_export)

    def refuse_arrays(self) -> None:
        """No trace sees what NumPy does, so the file would have the example's values."""
        parameters = naming.parameter_names(self.program.model, len(self.program.arguments[0]))
        arrays = [x for x in array_leaves(self.program.arguments) if x.value.size]
        for name in naming.default_input_names(arrays, parameters):
            raise UsageError(
                f"the argument {name!r} is a NumPy array, and only tensors become inputs. Pass "
                "torch.from_numpy(array) to make it one. To store its values in the file, bind it "
                "to the model instead, as functools.partial does."
            )

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf.value for leaf in self.program.inputs]

    def name_outputs(self, results: Sequence[Leaf], taken: Sequence[str]) -> list[str]:
        defaults = naming.default_output_names(results)
        return naming.choose_names("output_names", self.output_names, defaults, taken)

    def split(self, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        """If the example has keyword arguments, a last dict holds theirs."""
        positional, keywords = self.program.arguments
        if keywords and len(args) == len(positional) + 1 and isinstance(args[-1], Mapping):
            return args[:-1], args[-1]
        return args, {}

    def tensors_like(self, given: Any, option: str = "verify_inputs") -> list[torch.Tensor]:
        """Of other arguments to verify on. Keywords that they leave out are the example's."""
        args, keywords = self.split(as_arguments(given))
        by_position = naming.parameter_names(self.program.model, len(args))
        others = {k: x for k, x in self.program.arguments[1].items() if k not in by_position}
        try:
            return tensors_in_place(self.program, args, {**others, **keywords})
        except Unlike as error:
            raise UsageError(f"an item of {option} is not like the example: {error}") from None


def check_model(model: Any) -> None:
    if isinstance(model, type):
        raise UsageError(f"the model is the class {model.__name__}; pass an instance of it")
    if not callable(model):
        raise UsageError(f"the model must be a module or a function, and is {type(model).__name__}")


def as_arguments(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) and not hasattr(args, "_fields") else (args,)


def _first_weights(module: torch.nn.Module, count: int) -> list[str]:
    """PyTorch gives them the input names that are left over."""
    names: dict[int, str] = {}
    for name, weight in module.state_dict(keep_vars=True).items() if count > 0 else ():
        names.setdefault(id(weight), name)
    return list(names.values())[:count]


def _in_order(
    model: Any, keywords: Mapping[str, Any], input_names: Sequence[str], by_signature: bool
) -> dict[str, Any]:
    """A tensor whose keyword is among `input_names` must get that name, whatever the order."""
    with_tensors = [name for name, value in keywords.items() if tensor_leaves(value)]
    signature = naming.signature_of(model)
    if all(name in input_names for name in with_tensors):
        order = list(input_names)
    else:
        order = list(signature.parameters) if signature and by_signature else []
    return {name: keywords[name] for name in [*order, *keywords] if name in keywords}
