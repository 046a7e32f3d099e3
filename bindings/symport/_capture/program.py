"""A model and its example, as the function from tensors to tensors that the exporter runs."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from torch import nn

from .. import _C
from .._errors import ExportError, vouching_hint
from .._patching import Patch, patched, redirection
from .._structure import Leaf, array_leaves, leaves, tensor_leaves, with_tensors
from .carried_state import CarriedState
from .compiled import without_compiling
from .contractions import contraction_patches
from .control_flow import control_flow_patches
from .draws import Draws, generators_near
from .encoder import encoder_patch
from .flex_attention import flex_attention_patches
from .followers import Followers, plain_size_patches
from .functions import function_patch
from .lookups import Lookups, lookup_patches
from .model_state import ModelState, gradients_set_aside, module_of, seed_generators
from .numbers import end_lookups, is_live, number_patches, traced_numbers, value_of
from .operator_graphs import operator_graph_patches, quiet_graph_patch
from .recording import module_patch, paused, recording
from .tensor_patches import tensor_patches
from .tracing_routes import Line, TracingRoutes, is_among

_NO_GRADIENT = "does not require grad"


class Program:
    def __init__(self, model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]):
        self.model = model
        self.arguments = (tuple(args), dict(kwargs))
        self.inputs = tensor_leaves(self.arguments)
        self.module = module_of(model)
        self.outputs: list[Leaf] | None = None  # as the example's trace gave them
        self.dropped_outputs: list[Leaf] = []
        self.consulted_export_flag = False
        self.vouched: list[Line] = []  # the lines that the user vouches for
        self.routes = TracingRoutes(self.vouched)
        self.followed_at: set[Line] = set()
        self.trusted_caches: set[Line] = set()
        self.vouched_draws: set[Line] = set()
        self._plan: object = None  # by which `outputs` were found
        self._numbers: list[Leaf] = []
        self._written: set[str] = set()
        self._has_gradients = False

    @contextlib.contextmanager
    def ready(self, in_onnx_export: bool) -> Iterator[None]:
        """Everything else is called inside this."""
        self._state = ModelState(self.module)
        self.weights = self._state.weights
        self.carried = CarriedState(self._state, self.arguments)
        self._generators = generators_near(self.model, self._state)
        self._graph_patches = operator_graph_patches(self._state.modules.values())
        # The fused path of attention makes nested tensors.
        fastpath = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            with (
                torch.no_grad(),
                gradients_set_aside(self.module),
                patched([quiet_graph_patch(), *([encoder_patch()] if fastpath else [])]),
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

    def run(self, inputs: Sequence[torch.Tensor], seed: int) -> list[torch.Tensor]:
        # In a trace, the recorder itself undoes a write.
        self._state.save_contents(self._written)
        try:
            seed_generators(seed)
            with patched(Draws(()).uniform_patches()):
                results = self._flatten(self._call(self._with(inputs)))
            # A result may be a buffer, which is about to get its old contents back.
            return [result.detach().clone() for result in results]
        finally:
            self._state.restore()

    def record(
        self,
        recorder: "_C.Recorder",
        inputs: Sequence[torch.Tensor],
        seed: int,
        followed: Sequence[tuple[CodeType, dict[str, Any]]],
        has_plain_sizes: bool,
    ) -> None:
        if self._plan != (plan := (len(followed), has_plain_sizes)):
            self._plan, self.outputs, self.followed_at = plan, None, set()
        with paused():
            seed_generators(seed)
        followers, draws = Followers(followed), Draws(self._generators)
        patches = [
            *tensor_patches(),
            *number_patches(),
            *(plain_size_patches() if has_plain_sizes else ()),
            *lookup_patches(),
            *contraction_patches(),
            *draws.patches(),
            *self.routes.patches(),
            module_patch(self._state),
            function_patch(),
            *flex_attention_patches(),
            *self._graph_patches,
        ]
        with traced_numbers(recorder, Lookups(self._state.keep, self.trusted_caches)):
            try:
                with recording(recorder), patched(patches), patched(followers.patches()):
                    self._trace(recorder, inputs)
            finally:
                with paused():
                    self._state.restore()
        self.followed_at |= followers.used_at
        if draws.has_drawn():
            with paused():
                self._refuse_draws(inputs, seed)

    def _trace(self, recorder: "_C.Recorder", inputs: Sequence[torch.Tensor]) -> None:
        arguments = self._with(inputs)
        result = self._call(arguments)
        end_lookups()
        with paused():
            if self.outputs is None:
                self._note_outputs(result)
            changed = self._state.changed_attributes()
            replaced = {
                name: change.value
                for name, change in changed.items()
                if name in self.weights and isinstance(change.value, torch.Tensor)
            }
            others = {name: change for name, change in changed.items() if name not in replaced}
            self.carried.note(recorder, others, arguments, inputs)
            self._written.update(recorder.finish(self._flatten(result, recorder), replaced))

    def _note_outputs(self, result: Any) -> None:
        """A size among the results is one of them, and a number that no input changes is not."""
        found = leaves(result)
        self._numbers = [x for x in found if not is_live(x.value) and not torch.is_tensor(x.value)]
        self.outputs = [
            dataclasses.replace(x, value=torch.tensor(value_of(x.value))) if is_live(x.value) else x
            for x in found
            if is_live(x.value) or torch.is_tensor(x.value)
        ]
        self.dropped_outputs = [
            x for x in [*self._numbers, *array_leaves(result)] if len(x.path) < 2
        ]

    def _refuse_draws(self, inputs: Sequence[torch.Tensor], seed: int) -> None:
        lines = self._drawing_lines(inputs, seed) if not self.vouched_draws else []
        for file, line in lines:
            if not is_among((file, line), self.vouched):
                raise ExportError(
                    f"{file}:{line}: forward draws random numbers from Python or NumPy here, and "
                    "the file would keep those of one run. Draw them with PyTorch, as in "
                    f"torch.randint, to get new ones on each call.{vouching_hint(f'{file}:{line}')}"
                )
        self.vouched_draws.update(lines)

    def _drawing_lines(self, inputs: Sequence[torch.Tensor], seed: int) -> list[Line]:
        seed_generators(seed)
        draws = Draws(self._generators)
        try:
            with patched(draws.patches()), draws.finding_lines() as lines:
                self._call(self._with([x.detach().clone() for x in inputs]))
        finally:
            self._state.restore()
        code = getattr(getattr(self.model, "forward", self.model), "__code__", None)
        return lines or [(code.co_filename, code.co_firstlineno) if code else ("forward", 0)]

    def enable_gradients(self, error: BaseException) -> bool:
        """Whether forward failed to take a gradient under no_grad, and is worth trying again."""
        if self._has_gradients or _NO_GRADIENT not in str(error):
            return False
        self._has_gradients = True
        return True

    def learn_outputs(self, count: int) -> list[Leaf]:
        """In place of a trace. Numbers among the results are outputs if a file has as many."""
        try:
            found = leaves(
                self._call(self._with([leaf.value.detach().clone() for leaf in self.inputs]))
            )
        finally:
            self._state.restore()
        tensors = [leaf for leaf in found if isinstance(leaf.value, torch.Tensor)]
        self.outputs = self.outputs or (found if count == len(found) else tensors)
        return self.outputs

    def refuse_python_state(self) -> list[str]:
        """Raises if the next call reads what forward keeps in Python. Gives the vouched lines."""
        self._state.save_contents(self._written)

        def call(arguments: Any) -> Any:
            seed_generators(0)
            return self._call(arguments)

        return self.carried.refuse(call, self._with, [x.value for x in self.inputs], self.vouched)

    def adopted_in_training(self) -> list[str]:
        """The kinds of layer that forward calls but does not own, and that train."""
        kinds = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
        return sorted(
            {
                type(layer).__name__
                for layer in self._state.adopted_modules()
                if isinstance(layer, kinds) and layer.training and getattr(layer, "p", 1) > 0
            }
        )

    def _with(self, inputs: Sequence[torch.Tensor]) -> Any:
        if self._has_gradients:
            for tensor, example in zip(inputs, self.inputs, strict=True):
                tensor.requires_grad = example.value.requires_grad
        return with_tensors(self.arguments, inputs)

    def _call(self, arguments: Any) -> Any:
        args, kwargs = arguments
        with torch.enable_grad() if self._has_gradients else contextlib.nullcontext():
            return self.model(*args, **kwargs)

    def _flatten(self, result: Any, recorder: "_C.Recorder | None" = None) -> list[torch.Tensor]:
        """A size among the results is traced, or in eager a number."""

        def as_tensor(x: Any) -> Any:
            if recorder and is_live(x):
                return recorder.tensor_for(x)
            return x if isinstance(x, torch.Tensor) else torch.tensor(value_of(x))

        traced = {leaf.path for leaf in self.outputs or ()}
        dropped = {leaf.path for leaf in self._numbers}
        return [
            as_tensor(leaf.value)
            for leaf in leaves(result)
            if leaf.path in traced
            or (isinstance(leaf.value, torch.Tensor) and leaf.path not in dropped)
        ]

    def _export_flag_patches(self, answer: bool) -> list[Patch]:
        def is_in_onnx_export() -> bool:
            self.consulted_export_flag = True
            return answer

        return redirection(torch.onnx, "is_in_onnx_export", is_in_onnx_export)
