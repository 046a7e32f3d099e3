"""The `symport` command."""

from collections.abc import Sequence

from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    try:
        from symport._cli import execute
    except KeyboardInterrupt:
        return 130
    return execute(arguments)
