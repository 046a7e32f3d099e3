"""The `assert_exports` fixture. Nothing heavy is imported until a test asks for it."""

from collections.abc import Callable, Sequence
from typing import Any

import pytest

from .arguments import axis_sizes


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _opsets(text: str) -> list[int]:
    return list(map(int, _words(text)))


def _configured_opsets(config: pytest.Config) -> list[int]:
    given = config.getini("symport_opsets")
    try:
        return _opsets(" ".join(map(str, given)))
    except ValueError:
        raise pytest.UsageError(f"symport_opsets must be like 17,20, and is {given}") from None


def pytest_addoption(parser: pytest.Parser) -> None:
    opsets = "the opsets at which the assert_exports fixture exports, such as 17,20"
    sizes = "further sizes at which it runs each file, such as batch=1,length=64"
    runtimes = "the runtimes in which it runs each file, such as onnxruntime,openvino"
    group = parser.getgroup("symport")
    group.addoption("--symport-opsets", type=_opsets, metavar="N,...", help=opsets)
    group.addoption(
        "--symport-sizes", type=axis_sizes, action="append", metavar="AXIS=N,...", help=sizes
    )
    group.addoption("--symport-runtimes", type=_words, metavar="NAME,...", help=runtimes)
    parser.addini("symport_runtimes", runtimes, type="args")
    parser.addini("symport_opsets", opsets, type="args")
    parser.addini("symport_sizes", f"{sizes}; one set a line", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "symport_opsets(*opsets): the opsets at which assert_exports runs in this test"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_symport_opset" not in metafunc.fixturenames:
        return
    config = metafunc.config
    marker = metafunc.definition.get_closest_marker("symport_opsets")
    opsets: Sequence[int] = (
        marker.args if marker else config.getoption("symport_opsets") or _configured_opsets(config)
    )
    if opsets:
        metafunc.parametrize("_symport_opset", opsets, ids=[f"opset{n}" for n in opsets])
    configured = _words(" ".join(map(str, config.getini("symport_runtimes"))))
    if runtimes := config.getoption("symport_runtimes") or configured:
        metafunc.parametrize("_symport_runtime", runtimes)


@pytest.fixture
def _symport_opset() -> int | None:
    return None


@pytest.fixture
def _symport_runtime() -> str | None:
    return None


@pytest.fixture
def assert_exports(
    _symport_opset: int | None, _symport_runtime: str | None, pytestconfig: pytest.Config
) -> Callable[..., Any]:
    """symport.testing.assert_exports, with the configured opsets, runtimes and sizes."""
    from symport import testing

    configured = pytestconfig.getoption("symport_sizes") or [
        axis_sizes(line) for line in pytestconfig.getini("symport_sizes")
    ]

    def call(*args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if _symport_opset is not None and "opset_version" not in options:
            options.setdefault("opsets", [_symport_opset])
        options.setdefault("runtime", _symport_runtime)
        own = options.pop("optional_sizes", ())
        sizes = [*configured, *own] if isinstance(own, list | tuple) else own
        return testing.assert_exports(*args, optional_sizes=sizes, **options)

    return call
