"""torch.sparse.spdiags ends the process on a diagonal outside its matrix, as in a small probe."""

from typing import Any

import torch

from .._patching import Patch
from .numbers import value_of
from .recording import paused


def diagonals_patch() -> Patch:
    original = torch.sparse.spdiags

    def spdiags(diagonals: Any, offsets: Any, shape: Any, *args: Any, **kwargs: Any) -> Any:
        with paused():
            rows, columns = map(value_of, shape)
            if ((offsets < -rows) | (offsets > min(columns, diagonals.size(-1)))).any():
                raise RuntimeError("spdiags: a diagonal lies outside the matrix")
        return original(diagonals, offsets, shape, *args, **kwargs)

    return torch.sparse, "spdiags", spdiags
