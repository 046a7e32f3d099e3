"""The `symport` command."""

import argparse
import json
import sys
from collections.abc import Sequence

from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    try:
        if arguments.command == "build-thin":
            return _build_thin(arguments)
        from .thin import NoThinLibrary

        try:
            from symport._cli import execute
        except NoThinLibrary as error:
            return _fail(arguments, error)
    except KeyboardInterrupt:
        return 130
    return execute(arguments)


def _build_thin(arguments: argparse.Namespace) -> int:
    from .thin_build import BuildError, build

    try:
        folder = str(build())
    except (BuildError, OSError) as error:
        return _fail(arguments, error)
    print(json.dumps({"folder": folder}) if arguments.json else f"The thin library is in {folder}")
    return 0


def _fail(arguments: argparse.Namespace, error: Exception) -> int:
    if arguments.traceback:
        sys.excepthook(type(error), error, error.__traceback__)
    if arguments.json:
        print(json.dumps({"error": {"kind": "usage", "message": str(error)}}))
    print(f"symport: {error}", file=sys.stderr)
    return 2
