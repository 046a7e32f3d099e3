"""A model and its example, as the function from tensors to tensors that the exporter runs."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from torch import nn

from .. import _C
from .._custom.onnx_ops import WrittenNodes
from .._errors import ExportError, vouching_hint
from .._loops.lessons import Lessons
from .._loops.lists import repeated
from .._loops.rolling import limit_steps
from .._loops.trace import call_rolled, has_loops
from .._patching import Patch, hidden_from_script, patch, patched, redirection
from .._scopes import defer, in_own_scope
from .._structure import Leaf, all_leaves, leaves, tensor_leaves, with_tensors
from .borrowed import BorrowedModel
from .carried_state import CarriedState
from .compiled import stop_compiling
from .contractions import contraction_patches
from .control_flow import control_flow_patches
from .draws import Draws
from .encoder import encoder_patch
from .flex_attention import flex_attention_patches
from .followers import Followers, plain_size_patches
from .functions import function_patch
from .generators import draw_apart, keep_shared
from .lookups import Lookups, lookup_patches
from .model_state import module_of
from .numbers import end_lookups, make_numbers_plain, number_patches, traced_numbers
from .operator_graphs import operator_graph_patches, quiet_graph_patch
from .recording import module_patch, paused, record_with
from .results import as_tensor, outputs_in
from .switches import ignore_warnings, keep_switches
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
        self.constants: dict[int, torch.Tensor] = {}  # whose memory the traces refer to
        self.export_flag = False
        self.consulted_export_flag = False
        self.nodes = WrittenNodes()
        self.vouched: list[Line] = []  # the lines that the user vouches for
        self.routes = TracingRoutes(self.vouched)
        self.followed_at: set[Line] = set()
        self.trusted_caches: set[Line] = set()
        self.vouched_draws: set[Line] = set()
        self.loops = Lessons()
        self._plan: object = None  # by which `outputs` were found
        self._other_weights: dict[str, torch.Tensor] = {}
        self._has_gradients = False

    def get_ready(self, training: bool | None, in_onnx_export: bool) -> None:
        """Everything else is called before the scope ends, and all is then as it was."""
        keep_switches()
        defer(make_numbers_plain)
        draw_apart()
        self._borrowed = BorrowedModel(self.model, self.arguments, training)
        self._state = self._borrowed.state
        self.as_given = self._borrowed.given
        self.weights = self._state.weights
        self.weights |= self._other_weights
        self.carried = CarriedState(self._state, self.arguments)
        self._graph_patches = operator_graph_patches(self._state.modules.values())
        # The fused path of attention makes nested tensors.
        fastpath = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        torch.set_grad_enabled(False)
        torch._C._set_graph_executor_optimize(False)
        # Forward runs many times, on inputs that the user never chose.
        ignore_warnings()
        stop_compiling()
        self.export_flag = in_onnx_export
        patches = [
            quiet_graph_patch(),
            *([encoder_patch()] if fastpath else []),
            *control_flow_patches(),
            *self._export_flag_patches(),
            *self.nodes.patches(),
        ]
        patch(hidden_from_script(patches))

    def name_other_weights(self) -> None:
        """Those outside the model's own modules, as of one that a function closes over."""
        parameters = {key: x for key, x in self.constants.items() if isinstance(x, nn.Parameter)}
        named = set(map(id, self.weights.values()))
        for key, weight in (self._state.stored | parameters).items():
            if key not in named and not nn.parameter.is_lazy(weight) and not weight.is_meta:
                name = self._state.names.get(key) or "weight"
                name += f"_{len(self.weights)}" if name in self.weights else ""
                self.weights[name] = self._other_weights[name] = weight

    def plain_attributes(self) -> list[str]:
        """The names among `weights` of tensors that no state dict has."""
        stored = self._state.stored.keys() | map(id, self._other_weights.values())
        return [name for name, tensor in self.weights.items() if id(tensor) not in stored]

    def named_constants(self) -> list[tuple[str, torch.Tensor]]:
        """All that a graph may refer to. Some have no name."""
        names = self._state.names
        return [*self.weights.items(), *((names.get(k, ""), x) for k, x in self.constants.items())]

    def _start_run(self, seed: int) -> None:
        """It ends with the scope."""
        defer(self._restore)
        with paused():
            keep_shared()
            self._borrowed.seed(seed)

    def _restore(self) -> None:
        with paused():
            self._state.restore()

    @in_own_scope
    def run(self, inputs: Sequence[torch.Tensor], seed: int) -> list[torch.Tensor]:
        self._start_run(seed)
        limit_steps(self.loops)
        with patched(Draws(()).uniform_patches()):
            results = self._flatten(self._call(self._with(inputs)))
        # A result may be a buffer, which is about to get its old contents back.
        return [result.detach().clone() for result in results]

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
        followers = Followers(followed, has_loops(recorder, self.loops))
        with traced_numbers(recorder, Lookups(self._state.keep, self.trusted_caches), repeated):
            self._start_run(seed)
            draws = Draws(self._state.generators)
            patches = [
                *tensor_patches(),
                *number_patches(),
                *(plain_size_patches() if has_plain_sizes else ()),
                *lookup_patches(),
                *contraction_patches(),
                *draws.patches(),
                *self.routes.patches(),
                module_patch(self._state.modules),
                function_patch(),
                *flex_attention_patches(),
                *self._graph_patches,
            ]
            record_with(recorder)
            with patched(patches), patched(followers.patches()):
                self._trace(recorder, inputs, seed)
            has_drawn, may_have_drawn = draws.has_drawn(), draws.has_drawn(counts_shared=True)
        make_numbers_plain()
        self.followed_at |= followers.used_at
        if may_have_drawn and not self.vouched_draws:
            with paused():
                self._refuse_draws(inputs, seed, has_drawn)

    def _trace(self, recorder: "_C.Recorder", inputs: Sequence[torch.Tensor], seed: int) -> None:
        arguments = self._with(inputs)
        if has_loops(recorder, self.loops):
            with paused():
                key = seed, *(tuple(x.shape) for x in inputs)
            result = call_rolled(recorder, self.loops, key, lambda: self._call(arguments))
        else:
            result = self._call(arguments)
        end_lookups()
        with paused():
            if self.outputs is None:
                self.outputs = [
                    dataclasses.replace(x, value=as_tensor(x.value)) for x in outputs_in(result)
                ]
            changed = self._state.changed_attributes()
            replaced = {
                name: change.value
                for name, change in changed.items()
                if name in self.weights and isinstance(change.value, torch.Tensor)
            }
            others = {name: change for name, change in changed.items() if name not in replaced}
            self.carried.note(recorder, others, arguments, inputs)
            constants = recorder.finish(self._flatten(result, recorder), replaced)
            self.constants |= {id(x): x for x in constants}

    def _refuse_draws(self, inputs: Sequence[torch.Tensor], seed: int, is_sure: bool) -> None:
        lines = self._drawing_lines(inputs, seed)
        if is_sure and not lines:
            code = getattr(getattr(self.model, "forward", self.model), "__code__", None)
            lines = [(code.co_filename, code.co_firstlineno) if code else ("forward", 0)]
        for file, line in lines:
            if not is_among((file, line), self.vouched):
                raise ExportError(
                    f"{file}:{line}: forward draws random numbers from Python or NumPy here, and "
                    "the file would keep those of one run. Draw them with PyTorch, as in "
                    f"torch.randint, to get new ones on each call.{vouching_hint(f'{file}:{line}')}"
                )
        self.vouched_draws.update(lines)

    @in_own_scope
    def _drawing_lines(self, inputs: Sequence[torch.Tensor], seed: int) -> list[Line]:
        self._start_run(seed)
        draws = Draws(self._state.generators)
        patch(hidden_from_script(draws.patches()))
        arguments = self._with([x.detach().clone() for x in inputs])
        lines = draws.find_lines()
        self._call(arguments)
        return lines

    def enable_gradients(self, error: BaseException) -> bool:
        """Whether forward failed to take a gradient under no_grad, and is worth trying again."""
        if self._has_gradients or _NO_GRADIENT not in str(error):
            return False
        self._has_gradients = True
        return True

    @in_own_scope
    def learn_outputs(self, count: int) -> list[Leaf]:
        """In place of a trace. Numbers among the results are outputs if a file has as many."""
        self._start_run(0)
        result = self._call(self._with([leaf.value.detach().clone() for leaf in self.inputs]))
        choices = [outputs_in(result), leaves(result), tensor_leaves(result)]
        self.outputs = self.outputs or next((x for x in choices if len(x) == count), choices[-1])
        return self.outputs

    def refuse_python_state(self) -> list[str]:
        """Raises if the next call reads what forward keeps in Python. Gives the vouched lines."""

        @in_own_scope
        def call(arguments: Any) -> Any:
            keep_shared()
            self._borrowed.seed(0)
            return self._call(arguments)

        return self.carried.refuse(call, self._with, [x.value for x in self.inputs], self.vouched)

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
        paths = {leaf.path for leaf in self.outputs or ()}
        return [
            as_tensor(leaf.value, recorder)
            for leaf in all_leaves(result)
            if leaf.path in paths or isinstance(leaf.value, torch.Tensor)
        ]

    def _export_flag_patches(self) -> list[Patch]:
        def is_in_onnx_export() -> bool:
            self.consulted_export_flag = True
            return self.export_flag

        return redirection(torch.onnx, "is_in_onnx_export", is_in_onnx_export)
