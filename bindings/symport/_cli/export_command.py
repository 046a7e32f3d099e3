"""symport export."""

import argparse
import importlib.util
import os
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .._exporting.export import export
from .._exporting.html_report import with_remarks
from .._exporting.option_checks import check_destination
from .._exporting.report import Report, report_fields
from .._files.staging import check_folder
from .calibration import examples_in, items_in
from .hub_diffusers import load_pipeline
from .input_files import file_of
from .inputs import apply_inputs, naming_the_example
from .outcome import Outcome
from .saved_files import checkpoint_files, refuse_onnx_file
from .sources import default_stem, load_bare_subject, load_subject

_OPTIONS = (
    *("opset_version", "verify", "optimize", "custom_ops", "state", "source_locations"),
    *("output_names", "external_data", "rtol", "atol", "report", "check_assertions", "vouch"),
    *("target", "library", "dtype", "quantize", "max_kl", "min_cosine"),
)
_ONLY_FOR_FILES = ("input", "dynamic", "keyword", "static", "output_names", "report", "state")


def run(arguments: argparse.Namespace) -> Outcome:
    if arguments.static and arguments.dynamic:
        raise UsageError("--static and --dynamic contradict each other")
    refuse_onnx_file(arguments.model)
    if arguments.output and (arguments.output.endswith(os.sep) or os.path.isdir(arguments.output)):
        return _export_folder(arguments)
    path = arguments.output or f"{default_stem(arguments.model)}.onnx"
    _check_destinations(arguments, [path, *filter(None, [arguments.report])])
    subject = apply_inputs(load_subject(arguments), arguments)
    with naming_the_example(subject), with_remarks(subject.weights, subject.notes):
        report = export(
            subject.model,
            subject.args,
            path,
            kwargs=subject.keywords,
            input_names=subject.input_names,
            dynamic_axes={} if arguments.static else subject.dynamic_axes or None,
            calibration=examples_in(arguments, subject),
            **given_options(arguments),
        )
    report.notes.extend(subject.notes)
    return Outcome(report_data(report), str(report))


def _export_folder(arguments: argparse.Namespace) -> Outcome:
    for option in _ONLY_FOR_FILES:
        if getattr(arguments, option):
            raise UsageError(
                f"--{option.replace('_', '-')} is for one file, and {arguments.output} is a folder"
            )
    if not importlib.util.find_spec("transformers"):
        raise UsageError(
            f"{arguments.output} is a folder, which is for a model of transformers. Name a file, "
            "or pip install transformers."
        )
    from .._hub.folder import write_folder

    check_folder(Path(arguments.output))
    subject = load_pipeline(arguments) or load_bare_subject(arguments)
    options = given_options(arguments) | {"calibration": items_in(arguments, subject)}
    reports = [
        *write_folder(
            subject.model, arguments.output, None, options, not arguments.hf_class
        ).values()
    ]
    reports[-1].notes.extend(subject.notes)
    data = {"path": arguments.output, "graphs": list(map(report_data, reports))}
    return Outcome(data, "\n\n".join(map(str, reports)))


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name, None) for name in _OPTIONS}
    return {name: value for name, value in options.items() if value is not None}


def report_data(report: Report) -> dict[str, Any]:
    data = report_fields(report)
    data["verified"] = [{"inputs": inputs, "error": error} for inputs, error in report.verified]
    data["losses"] = [loss._asdict() for loss in report.losses]
    data["guards"] = [guard._asdict() for guard in report.guards]
    return data


def _check_destinations(arguments: argparse.Namespace, paths: list[str]) -> None:
    """Before the model is loaded, which may take long."""
    read = [
        arguments.model,
        arguments.model.rpartition(":")[0],
        arguments.weights,
        arguments.library,
        *(arguments.calibration or ()),
        *(checkpoint_files(arguments.weights) if arguments.weights else ()),
        *(file[1] for file in map(file_of, arguments.input) if file),
    ]
    taken = {os.path.realpath(path) for path in read if path}
    for path in paths:
        check_destination(path)
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} would be overwritten; write to another file")
        taken.add(os.path.realpath(path))
