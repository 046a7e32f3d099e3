"""Files that come into a folder all together, or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._errors import UsageError
from .._scopes import defer, in_own_scope


def check_folder(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    if not folder.absolute().parent.is_dir():
        raise UsageError(f"{folder} cannot be made, as there is no folder {folder.parent}")


@in_own_scope
def _merge(staged: Path, folder: Path, replaced: Path) -> None:
    moves: list[tuple[Path, Path]] = []

    def undo() -> None:
        while moves:
            source, target = moves[-1]
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
            moves.pop()

    def move(source: Path, target: Path) -> None:
        moves.append((source, target))
        source.rename(target)

    def merge(source: Path, target: Path) -> None:
        if source.is_dir() and target.is_dir():
            for member in sorted(source.iterdir()):
                merge(member, target / member.name)
            return
        if os.path.lexists(target):
            if source.is_dir() or target.is_dir():
                kind = "folder" if source.is_dir() else "file"
                raise UsageError(f"{target} is in the way of a {kind} of that name")
            move(target, replaced / str(len(moves)))
        move(source, target)

    defer(undo)
    merge(staged, folder)
    moves.clear()


@contextlib.contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Gives where to write. Files of other names in the folder are left alone."""
    work = Path(
        tempfile.mkdtemp(prefix=".symport-", dir=folder if folder.is_dir() else folder.parent)
    )
    try:
        (work / "new").mkdir()
        yield work / "new"
        _merge(work / "new", folder, work)
    finally:
        shutil.rmtree(work)
