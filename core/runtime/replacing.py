"""Replacing several files so that all of them change or none."""

import gc
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import LandlearnError, listing

# A virus scanner, or a map that is still being drawn, lets go of a file within moments.
_PAUSES_SECONDS = (0.1, 0.4, 1.5)


@contextmanager
def write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Explain the system's refusal to write `path`."""
    try:
        yield
    except OSError as error:
        raise LandlearnError(
            f"{path} cannot be written: {error.strerror or error}. Choose a folder that you may "
            "write to and that has room, and close the file in other programs."
        ) from error


def hidden_folder(beside: Path) -> Path:
    """Make a new folder on the same disk as this file."""
    # Not `mkdtemp`: on Windows, files keep its owner-only rights when they are moved out.
    folder = beside.with_name(f".landlearn-{os.urandom(6).hex()}")
    folder.mkdir(parents=True)
    return folder


def require_replaceable(path: Path, may_be_open: bool = False) -> None:
    """Refuse a folder, a write-protected file and, on Windows, a file that is open."""
    with write_errors(path):
        if not path.exists():
            return
        if not path.is_file():
            raise LandlearnError(f"The output {path} is not a file. Give another name.")
        if not os.access(path, os.W_OK):
            raise LandlearnError(
                f"{path} cannot be written: it is read-only. Choose another file, or allow "
                "writing to this one."
            )
        if os.name == "nt" and not may_be_open:
            _require_closed(path)


def _require_closed(path: Path) -> None:
    for pause in _PAUSES_SECONDS:
        with suppress(PermissionError):
            path.rename(path)  # changes nothing, but Windows refuses it for an open file
            return
        gc.collect()  # an earlier run that read the file may have left it open in a cycle
        time.sleep(pause)
    raise LandlearnError(
        f"{path} cannot be written: it is open in a program, is also an input, or is not yours to "
        "replace. Close it, or choose another file."
    )


@contextmanager
def replacing(changes: Mapping[Path, Path | None]) -> Iterator[None]:
    """Give each path its new file, or none. If that or the block fails, put the old ones back."""
    for path in changes:
        require_replaceable(path)
    folders: dict[Path, Path] = {}
    undo: dict[Path, Path | None] = {}
    try:
        for path, new in changes.items():
            with write_errors(path):
                if os.path.lexists(path):
                    if path.parent not in folders:
                        folders[path.parent] = hidden_folder(path)
                    undo[path] = _back_up(path, folders[path.parent])
                if new:
                    new.replace(path)
                    undo.setdefault(path, None)
                else:
                    path.unlink(missing_ok=True)
        yield
    except BaseException:
        _restore(undo)  # if this fails too, the folders stay, as they hold the earlier files
        _remove(*folders.values())
        raise
    _remove(*folders.values())


def _back_up(path: Path, folder: Path) -> Path:
    """A hard link, where the disk has them, leaves the file in place if the process is killed."""
    backup = folder / path.name
    try:
        os.link(path, backup)
    except OSError:
        path.rename(backup)
    return backup


def _restore(undo: Mapping[Path, Path | None]) -> None:
    failed = []
    for path, backup in undo.items():
        try:
            if backup is None:
                _remove(path)
            elif not (path.exists() and path.samefile(backup)):
                backup.replace(path)
        except OSError:
            failed.append(f"{path} (kept as {backup})" if backup else str(path))
    if failed:
        raise LandlearnError(
            f"The run failed, and these files cannot be put back as they were: {listing(failed)}. "
            "Close them in other programs, and move the earlier files back."
        )


def _remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
