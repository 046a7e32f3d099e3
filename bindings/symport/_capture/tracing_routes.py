"""What `torch.jit.is_tracing()` answers.

Code that is told yes may compute something else, and no sample can show that it does not. So it is
told no, and takes its eager route, unless somebody vouches for the other one.
"""

import sys
from collections.abc import Callable, Sequence
from types import FrameType

import torch

from .._patching import Patch
from .frames import Owner, callers, owner_of
from .recording import active_recorder

# These keep a route for tracing that is tested to give the same. Their eager routes loop over the
# data, or would put the whole model in an If.
_TRUSTED_PACKAGES = ("transformers",)
_TRUSTED_FUNCTIONS = {
    "torchvision.models.detection.roi_heads": ("paste_masks_in_image", "heatmaps_to_keypoints"),
    "torchvision.ops.boxes": ("batched_nms",),
}
# These compute nothing else: they tell the recorder of a module, and compile a function.
_PLUMBING = {("torch.nn.modules.module", "_call_impl"), ("torch.jit._trace", "wrapper")}

Line = tuple[str, int]


def is_among(line: Line, vouched: Sequence[Line]) -> bool:
    return any(line[1] == number and f"/{line[0]}".endswith(f"/{file}") for file, number in vouched)


class TracingRoutes:
    def __init__(self, vouched: Sequence[Line]) -> None:
        self._vouched = vouched
        self.told_no: dict[Line, None] = {}
        self.told_yes: dict[Line, str] = {}  # with who vouches for it

    def _answer(self, frame: FrameType) -> bool:
        # Many libraries ask through a helper of their own.
        asker = next(x for x in callers(frame) if not x.f_code.co_name.endswith("is_tracing"))
        module, function = asker.f_globals.get("__name__", ""), asker.f_code.co_name
        if (module, function) in _PLUMBING:
            return True
        line = asker.f_code.co_filename, asker.f_lineno
        if module.partition(".")[0] in _TRUSTED_PACKAGES or function in _TRUSTED_FUNCTIONS.get(
            module, ()
        ):
            self.told_yes[line] = f"symport trusts this route of {module.partition('.')[0]}"
        elif is_among(line, self._vouched):
            self.told_yes[line] = "you vouched for it"
        elif owner_of(asker.f_code) >= Owner.LIBRARY:
            self.told_no[line] = None
        return line in self.told_yes

    def _patch(self, name: str) -> Patch:
        original: Callable[[], object] = getattr(torch._C, name)
        return (
            torch._C,
            name,
            lambda: (active_recorder() and self._answer(sys._getframe(1))) or original(),
        )

    def patches(self) -> list[Patch]:
        return [self._patch("_is_tracing"), self._patch("_get_tracing_state")]
