"""A model, its arguments and the names of their tensors, from the forms that users give."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .._capture.model_state import preserved_generators, training_mode
from .._capture.program import Program
from .._errors import UsageError
from .._patching import turn
from .._structure import Leaf, tensor_leaves
from . import naming
from .devices import comparable
from .exported_program import as_model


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

    @contextlib.contextmanager
    def exclusive(self, training: bool | None, in_onnx_export: bool) -> Iterator[None]:
        """The program is run inside this, which leaves the model and generators as they were."""
        with (
            turn,
            preserved_generators(),
            training_mode(self.program.module, training),
            self.program.ready(in_onnx_export),
            comparable(self.program.weights | dict(zip(self.names, self.tensors, strict=True))),
        ):
            yield

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf.value for leaf in self.program.inputs]

    def name_outputs(self, results: Sequence[Leaf], taken: Sequence[str]) -> list[str]:
        defaults = naming.default_output_names(results)
        return naming.choose_names("output_names", self.output_names, defaults, taken)

    def tensors_like(self, given: Any) -> list[torch.Tensor]:
        """Of other arguments. If the example has keyword arguments, a last dict holds theirs."""
        positional, keywords = self.program.arguments
        args = as_arguments(given)
        if keywords and len(args) == len(positional) + 1 and isinstance(args[-1], Mapping):
            args, keywords = args[:-1], {k: args[-1].get(k, old) for k, old in keywords.items()}
        return [leaf.value for leaf in tensor_leaves((args, keywords))]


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
