"""Runs a file in OpenVINO, OpenCV or tract. This is a script, and imports nothing of symport's.

It reads a pickled request from its input, and pickles each reply to the file that is named there.
"""

import importlib
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import Any

Arrays = dict[str, Any]
Run = Callable[[Arrays], list[Any]]


def _openvino(openvino: Any, path: str, outputs: list[str]) -> Run:
    # Without the hint, a processor that has bfloat16 would compute in it.
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    taken = {name for port in model.inputs for name in port.names}
    return lambda feed: list(model({k: x for k, x in feed.items() if k in taken}).to_tuple())


def _opencv(cv2: Any, path: str, outputs: list[str]) -> Run:
    net = cv2.dnn.readNetFromONNX(path)

    def run(feed: Arrays) -> list[Any]:
        for name, array in feed.items():
            # A plain array of three axes would be taken for an image with channels.
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return list(net.forward(outputs))

    return run


def _tract(tract: Any, path: str, outputs: list[str]) -> Run:
    model = tract.onnx().load(path).into_model().into_runnable()
    return lambda feed: [value.to_numpy() for value in model.run(list(feed.values()))]


_RUNTIMES = {
    "openvino": ("openvino", _openvino, lambda module: module.get_version()),
    "opencv": ("cv2", _opencv, lambda module: module.__version__),
    "tract": ("tract", _tract, lambda module: module.version()),
}


def _replies(key: str, path: str, outputs: list[str], feeds: list[Arrays]) -> Iterator[Any]:
    """The release; then None once the file has loaded; then outputs. An error is a text."""
    name, load, release = _RUNTIMES[key]
    # OpenVINO would report its import to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    module = importlib.import_module(name)
    yield str(release(module))
    try:
        run = load(module, path, outputs) if path else None
    except Exception as error:
        yield str(error)
        return
    yield None
    for feed in feeds if run else ():
        try:
            yield run(feed) if run else None
        except Exception as error:
            yield str(error)


if __name__ == "__main__":
    destination, sys.path[:], *request = pickle.load(sys.stdin.buffer)
    with open(destination, "wb", buffering=0) as file:
        for reply in _replies(*request):
            file.write(pickle.dumps(reply))
