"""Reads `ids:int64[batch=2,length=16]=0..999`, and draws a tensor like that."""

import dataclasses
import math
import re

import torch

from .._errors import UsageError

BATCH = 2  # of an example that is inferred
MOST_AXES = 32
LARGEST_INPUT = 4 << 30  # bytes
HOW_TO_NEST = "The tensors of a tuple or a dict are named like state.0 and state.1, or batch.image."

_DTYPES: dict[str, torch.dtype] = {
    name: getattr(torch, name)
    for name in (
        *("float32", "float64", "float16", "bfloat16", "complex64", "complex128", "bool"),
        *("int64", "int32", "int16", "int8", "uint8", "float", "double", "half", "long"),
    )
}
_SHORT_NAMES = {
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{"bf16": "bfloat16", "u8": "uint8", "int": "int64", "boolean": "bool"},
}
_SPEC = re.compile(r"(?:([^\[]*):)?([^:\[]*)\[([^\]]*)\]\s*(?:=(.*))?", re.DOTALL)
_AXIS = re.compile(r"(?:([^=]*[^=\s])\s*=\s*)?([0-9]{1,18})")
_FORM = "NAME:DTYPE[AXES], such as 'ids:int64[batch=2,length=16]'"


@dataclasses.dataclass(frozen=True)
class InputSpec:
    name: str  # may be empty
    dtype: torch.dtype
    sizes: tuple[int, ...]
    axes: dict[int, str]  # the dynamic ones
    bounds: tuple[float, float] | None = None  # both included

    @property
    def is_integer(self) -> bool:
        return not (self.dtype.is_floating_point or self.dtype.is_complex)

    def draw(self, generator: torch.Generator) -> torch.Tensor:
        refuse_oversized(self.name, self.sizes, self.dtype.itemsize)
        tensor = torch.empty(self.sizes, dtype=self.dtype, device="cpu")
        if self.is_integer:
            # 0 and 1 are indices into any table. A random mask might hide a whole row.
            low, high = self.bounds or (int("mask" in self.name.lower()), 1)
            return tensor.random_(int(low), int(high) + 1, generator=generator)
        if self.bounds:
            return tensor.uniform_(*self.bounds, generator=generator)
        return tensor.normal_(generator=generator)


def batch_of(name: str, *sizes: int, axes: dict[int, str] | None = None) -> InputSpec:
    return InputSpec(name, torch.float32, (BATCH, *sizes), {0: "batch", **(axes or {})})


def refuse_oversized(name: str, sizes: tuple[int, ...], item_size: int) -> None:
    if len(sizes) > MOST_AXES:
        raise UsageError(f"the input {name!r} has {len(sizes)} axes, and the limit is {MOST_AXES}")
    if math.prod(max(size, 1) for size in sizes) * item_size > LARGEST_INPUT:
        raise UsageError(
            f"the input {name!r} of sizes {list(sizes)} passes the limit of {LARGEST_INPUT >> 30} "
            "GB. A small example serves, as named axes are dynamic."
        )


def dtype_named(text: str) -> torch.dtype | None:
    name = re.sub(r"^(torch|np|numpy)\.", "", text.lower())
    return _DTYPES.get(_SHORT_NAMES.get(name, name))


def parse_input(text: str) -> InputSpec:
    def mistake(cause: str) -> UsageError:
        return UsageError(f"--input {text[:200]!r}: {cause}")

    if text.count("[") > 1:
        raise mistake(f"give each tensor an --input of its own. {HOW_TO_NEST}")
    found = _SPEC.fullmatch(text.strip()) if len(text) <= 4096 else None
    if not found:
        raise mistake(f"expected a file such as example.npz, or {_FORM}")
    name, dtype_name, listed, bounds = ((part or "").strip() for part in found.groups())
    dtype = dtype_named(dtype_name)
    if dtype is None:
        raise mistake(f"the form is {_FORM}, where DTYPE is one of {', '.join(_DTYPES)}")
    sizes, axes = [], {}
    for index, part in enumerate(listed.removesuffix(",").split(",") if listed else ()):
        if not (axis := _AXIS.fullmatch(part.strip())):
            raise mistake(
                f"an axis is a size, such as 3, or for a dynamic one a name with the example's "
                f"size, such as batch=2; {part.strip()[:50]!r} is neither"
            )
        sizes.append(int(axis[2]))
        if axis[1]:
            axes[index] = axis[1]
    refuse_oversized(name, tuple(sizes), dtype.itemsize)
    spec = InputSpec(name, dtype, tuple(sizes), axes)
    if found[4] is None:
        return spec
    if not (numbers := _parse_bounds(bounds, spec)):
        raise mistake(f"the values must be like 0..9, or one number, and fit {dtype_name}")
    return dataclasses.replace(spec, bounds=numbers)


def _parse_bounds(text: str, spec: InputSpec) -> tuple[float, float] | None:
    first, mark, last = text.partition("..")
    number = int if spec.is_integer else float
    try:
        low, high = number(first), number(last if mark else first)
    except ValueError:
        return None
    least: float
    most: float
    if spec.dtype == torch.bool:
        least, most = 0, 1
    elif spec.is_integer:
        least, most = torch.iinfo(spec.dtype).min, min(torch.iinfo(spec.dtype).max, 2**63 - 2)
    else:
        most = torch.finfo(spec.dtype).max / 2
        least = -most
    return (low, high) if least <= low <= high <= most else None


def parse_dynamic(text: str) -> tuple[str, dict[int, str]]:
    """Reads `ids:0=batch,1=length`."""
    name, _, listed = text.rpartition(":")
    parts = [
        re.fullmatch(r"\s*(-?[0-9]{1,3})\s*=\s*([^=]*[^=\s])\s*", p) for p in listed.split(",")
    ]
    if not name.strip() or not all(parts):
        raise UsageError(f"--dynamic {text[:200]!r} is not like 'ids:0=batch,1=length'")
    return name.strip(), {int(part[1]): part[2] for part in parts if part}
