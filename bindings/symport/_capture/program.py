"""A model and its example, as the function from tensors to tensors that the exporter runs."""

import contextlib
import gc
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from torch import nn

from .. import _C
from .._errors import ExportError
from .._patching import Patch, patched, redirection
from .._structure import Leaf, array_leaves, leaves, tensor_leaves, with_tensors
from .compiled import without_compiling
from .control_flow import control_flow_patches
from .flex_attention import flex_attention_patches
from .functions import function_patch
from .model_state import (
    ModelState,
    gradients_set_aside,
    module_of,
    python_generators,
    seed_generators,
)
from .numbers import FollowedLines, number_patches, plain_size_patches
from .operator_graphs import operator_graph_patches, quiet_graph_patch
from .recording import module_patch, recording, tensor_patches, tracing_state

# These ask whether they are traced without computing anything else.
_UNAFFECTED_MODULES = {"torch.nn.modules.module", "torch._tensor"}
# If it knew, it would compute its output's size in float32, and be off by one at some sizes.
_INTERPOLATE = nn.functional.interpolate.__code__
# With the last two, the first number that Python and NumPy draw is within 0.004 of 0, and of 1.
_PYTHON_SEEDS = (0, 47468, 225219)
_UNKNOWN_PARAMETER = "Cannot insert a Tensor that requires grad as a constant"
_NO_GRADIENT = "does not require grad"


class Program:
    def __init__(self, model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]):
        self.model = model
        self.arguments = (tuple(args), dict(kwargs))
        self.inputs = tensor_leaves(self.arguments)
        self.module = module_of(model)
        self.outputs: list[Leaf] | None = None  # as the example's trace gave them
        self.dropped_outputs: list[Leaf] = []
        self.consulted_tracing = False
        self.consulted_export_flag = False
        self._numbers: list[Leaf] = []
        self._strays: list[torch.Tensor] = []
        self._assigned: list[str] = []
        self._written: set[str] = set()
        self._followed: FollowedLines | None = FollowedLines()
        self._has_plain_sizes = False
        self._has_gradients = False
        self._has_drawn = False

    @contextlib.contextmanager
    def ready(self, in_onnx_export: bool) -> Iterator[None]:
        """Everything else is called inside this."""
        self._state = ModelState(self.module)
        self.weights = self._state.weights
        self._graph_patches = operator_graph_patches(self._state.modules.values())
        # The fused path of attention makes nested tensors, and gives zeros for the padding.
        fastpath = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            with (
                torch.no_grad(),
                gradients_set_aside(self.module),
                patched([quiet_graph_patch()]),
                without_compiling(),
                torch.jit.optimized_execution(False),
                patched([*control_flow_patches(), *self._export_flag_patches(in_onnx_export)]),
                warnings.catch_warnings(),
            ):
                # Forward runs many times, on inputs that the user never chose.
                warnings.simplefilter("ignore")
                yield
        finally:
            torch.backends.mha.set_fastpath_enabled(fastpath)

    def run(
        self, inputs: Sequence[torch.Tensor], seed: int, python_seed: int | None = None
    ) -> list[torch.Tensor]:
        # In a trace, the recorder itself undoes a write.
        self._state.save_contents(self._written)
        try:
            seed_generators(seed, python_seed)
            results = self._flatten(self._call(inputs))
            # A result may be a buffer, which is about to get its old contents back.
            return [result.detach().clone() for result in results]
        finally:
            self._state.restore()

    def record(self, recorder: "_C.Recorder", inputs: Sequence[torch.Tensor], seed: int) -> None:
        patches = [
            *tensor_patches(),
            *(plain_size_patches() if self._has_plain_sizes else number_patches()),
            module_patch(self._state),
            function_patch(),
            *flex_attention_patches(),
            *self._graph_patches,
            *(self._tracing_flag_patch(name) for name in ("_is_tracing", "_get_tracing_state")),
        ]
        for stray in self._strays:
            recorder.add_constant(stray)
        try:
            with tracing_state(None):
                seed_generators(seed)
            undrawn = python_generators()
            with (
                recording(recorder),
                patched(patches),
                patched(self._followed.patches() if self._followed else ()),
            ):
                result = self._call(inputs)
            self._has_drawn = self._has_drawn or python_generators() != undrawn
            with tracing_state(None):
                self._finish(recorder, result)
        finally:
            with tracing_state(None):
                self._state.restore()

    def _finish(self, recorder: "_C.Recorder", result: Any) -> None:
        if self.outputs is None:
            self.outputs = tensor_leaves(result)
            self._numbers = [x for x in leaves(result) if not isinstance(x.value, torch.Tensor)]
            others = [*self._numbers, *array_leaves(result)]
            self.dropped_outputs = [x for x in others if len(x.path) < 2]
        changed = self._state.changed_attributes()
        replaced = {
            name: value
            for name, value in changed.items()
            if name in self.weights and isinstance(value, torch.Tensor)
        }
        self._assigned = self._assigned or [name for name in changed if name not in replaced]
        self._written.update(recorder.finish(self._flatten(result), replaced))

    def follow_numbers(self, lines: Sequence[tuple[CodeType, dict[str, Any], int]]) -> bool:
        return self._followed is not None and sum(self._followed.add(*line) for line in lines) > 0

    @property
    def repairs(self) -> list[str]:
        return self._followed.describe() if self._followed else []

    def stop_following(self) -> bool:
        followed, self._followed = self._followed, None
        return bool(followed)

    def use_plain_sizes(self) -> bool:
        had_them, self._has_plain_sizes, self._followed = self._has_plain_sizes, True, None
        self.outputs = None
        return not had_them

    def use_traced_sizes(self) -> bool:
        if not self._has_plain_sizes:
            return False
        self._has_plain_sizes, self._followed, self.outputs = False, FollowedLines(), None
        return True

    def adopt_stray_parameters(self, error: BaseException) -> bool:
        """Whether the trace failed on a parameter outside the model, and is worth trying again."""
        if self._strays or _UNKNOWN_PARAMETER not in str(error):
            return False
        self._strays = [
            x
            for x in gc.get_objects()
            if type(x) in (torch.Tensor, nn.Parameter) and x.requires_grad and x.is_leaf
        ]
        return bool(self._strays)

    def enable_gradients(self, error: BaseException) -> bool:
        """Whether forward failed to take a gradient under no_grad, and is worth trying again."""
        if self._has_gradients or _NO_GRADIENT not in str(error):
            return False
        self._has_gradients = True
        return True

    def learn_outputs(self, count: int) -> list[Leaf]:
        """In place of a trace. Numbers among the results are outputs if a file has as many."""
        try:
            found = leaves(self._call([leaf.value.detach().clone() for leaf in self.inputs]))
        finally:
            self._state.restore()
        tensors = [leaf for leaf in found if isinstance(leaf.value, torch.Tensor)]
        self.outputs = self.outputs or (found if count == len(found) else tensors)
        return self.outputs

    def refuse_python_state(self) -> None:
        """Raises if an attribute that forward assigns makes the next call answer differently."""
        if not self._assigned:
            return
        example = [leaf.value for leaf in self.inputs]
        other = [x * 0.75 if x.is_floating_point() else x for x in example]
        first = self.run([x.clone() for x in example], 0)

        def answers_alike(restores_weights: bool) -> bool:
            with contextlib.suppress(Exception):
                self._call([x.clone() for x in other])
            if restores_weights:
                self._state.restore_weights()
            with contextlib.suppress(Exception):
                return all(map(_is_same, first, self.run([x.clone() for x in example], 0)))
            return False

        # The weights are the recorder's to judge, but a cache goes with the size that it is for.
        if not answers_alike(restores_weights=True) and not answers_alike(restores_weights=False):
            raise ExportError(
                f"forward assigns {', '.join(map(repr, self._assigned[:5]))}, and its next call "
                "then gives another answer, but a file keeps nothing between calls. Keep the state "
                'in a buffer and export with state="io", or pass it in and out of forward.'
            )

    def strays_in_training(self) -> list[str]:
        """The kinds of layer that forward calls but does not own, and that train."""
        kinds = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
        return sorted(
            {
                type(layer).__name__
                for layer in self._state.stray_modules()
                if isinstance(layer, kinds) and layer.training and getattr(layer, "p", 1) > 0
            }
        )

    def depends_on_python_draws(self) -> bool:
        """Whether other random numbers from Python and NumPy give another answer."""
        if not self._has_drawn:
            return False
        first, *others = (
            self.run([leaf.value.detach().clone() for leaf in self.inputs], 0, python_seed)
            for python_seed in _PYTHON_SEEDS
        )
        return not all(all(map(_is_same, first, other)) for other in others)

    def _call(self, inputs: Sequence[torch.Tensor]) -> Any:
        args, kwargs = with_tensors(self.arguments, inputs)
        if not self._has_gradients:
            return self.model(*args, **kwargs)
        for tensor, example in zip(inputs, self.inputs, strict=True):
            tensor.requires_grad = example.value.requires_grad
        with torch.enable_grad():
            return self.model(*args, **kwargs)

    def _flatten(self, result: Any) -> list[torch.Tensor]:
        """A size among the results is a tensor when it is traced, and a number in eager."""
        traced = {leaf.path for leaf in self.outputs or ()}
        dropped = {leaf.path for leaf in self._numbers}
        return [
            leaf.value if isinstance(leaf.value, torch.Tensor) else torch.tensor(leaf.value)
            for leaf in leaves(result)
            if leaf.path in traced
            or (isinstance(leaf.value, torch.Tensor) and leaf.path not in dropped)
        ]

    def _tracing_flag_patch(self, name: str) -> Patch:
        original = getattr(torch._C, name)

        def ask() -> Any:
            caller = sys._getframe(1)
            if caller.f_code is _INTERPOLATE:
                return None
            if caller.f_globals.get("__name__") not in _UNAFFECTED_MODULES:
                self.consulted_tracing = True
            return original()

        return torch._C, name, ask

    def _export_flag_patches(self, answer: bool) -> list[Patch]:
        def is_in_onnx_export() -> bool:
            self.consulted_export_flag = True
            return answer

        return redirection(torch.onnx, "is_in_onnx_export", is_in_onnx_export)


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True)
