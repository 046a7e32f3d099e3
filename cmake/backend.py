"""scikit-build-core, which also fetches PyTorch for the build if the user has none yet."""

from typing import Any

from installed import outside_build
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def _torch_if_missing() -> list[str]:
    return [] if outside_build("torch") else ["torch"]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build.get_requires_for_build_wheel(config_settings), *_torch_if_missing()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build.get_requires_for_build_editable(config_settings), *_torch_if_missing()]
