"""Files that appear whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from .errors import LandlearnError
from .replacing import hidden_folder, replacing, require_replaceable
from .replacing import write_errors as write_errors

_APPENDED_SIDECARS = (".aux.xml", ".ovr", ".msk", ".vat.dbf", "-wal", "-shm")
_SHAPEFILE_SIDECARS = (".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx")
_SHAPEFILE_PARTS = (".shp", ".dbf")

type PathLike = str | os.PathLike[str]
_open: ContextVar[Outputs | None] = ContextVar("outputs", default=None)


class Outputs:
    """The files of one run, each written in a hidden folder beside its destination."""

    def __init__(self) -> None:
        self._inputs: list[PathLike] = []
        self._targets: set[Path] = set()
        self._drafts: dict[Path, Path] = {}
        self._scratch: list[Path] = []
        self._new_folders: set[Path] = set()
        self._held: set[Path] = set()

    def protect(self, inputs: Iterable[PathLike]) -> None:
        """Refuse any output that would replace one of these files."""
        self._inputs += [part for path in inputs for part in _parts(path) if os.path.isfile(part)]
        for target in self._targets:
            self._refuse_input(target)

    def allow_open(self, paths: Iterable[PathLike]) -> None:
        """Take these outputs though they are open, as the caller will close them in time."""
        self._held.update(map(_target, paths))

    def reserve(self, paths: Iterable[PathLike | None]) -> None:
        """Find out now, not after the work, whether these different files can be written."""
        targets = [_target(path) for path in paths if path]
        for target in targets:
            if sum(target in _parts(other) for other in targets) > 1:
                raise LandlearnError(f"Two outputs are set to {target}. Give each its own file.")
            # A folder kept from now on would be left behind if the run were killed.
            self._claim(target)
            self._make_folder(target).rmdir()
            for path in (*_parts(target), *_sidecars(target)):
                require_replaceable(path, may_be_open=target in self._held)

    def reserve_shared(self, paths: Iterable[PathLike]) -> None:
        """Like `reserve`, for files that are added to, and so may be inputs too."""
        for target in map(_target, paths):
            if target in self._targets:
                raise LandlearnError(f"Two outputs are set to {target}. Give each its own layer.")
            self._make_folder(target).rmdir()
            require_replaceable(target, may_be_open=True)

    def draft(self, path: PathLike) -> Path:
        """Where to write `path`. Whatever is written beside the draft moves with it."""
        target = _target(path)
        if target not in self._drafts:
            self._claim(target)
            self._drafts[target] = self._make_folder(target) / target.name
        return self._drafts[target]

    def scratch(self, path: PathLike) -> Path:
        """A place on the same disk as `path`, and of its name, that is deleted at the end."""
        target = _target(path)
        self._scratch.append(self._make_folder(target) / target.name)
        return self._scratch[-1]

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Move all the drafts into place, or none. They are taken back if the block fails."""
        written = {target: draft for target, draft in self._drafts.items() if draft.exists()}
        changes: dict[Path, Path | None] = {
            stale: None for target in written for stale in _sidecars(target)
        }
        for target, draft in written.items():
            changes |= {target.with_name(new.name): new for new in draft.parent.iterdir()}
        for path in changes:
            self._refuse_input(path)
        with replacing(changes):
            yield

    def _claim(self, target: Path) -> None:
        self._targets.add(target)
        with write_errors(target):
            self._refuse_input(target)

    def _make_folder(self, target: Path) -> Path:
        with write_errors(target):
            if target.exists() and not target.is_file():
                raise LandlearnError(f"The output {target} is not a file. Give another name.")
            self._new_folders |= {parent for parent in target.parents if not parent.exists()}
            folder = hidden_folder(target)
            try:
                # Only the file system knows which names are too long or have forbidden characters.
                (folder / target.name).touch()
                (folder / target.name).unlink()
            except OSError:
                folder.rmdir()
                raise
        return folder

    def _refuse_input(self, target: Path) -> None:
        for part in filter(os.path.exists, (*_parts(target), *_sidecars(target))):
            if any(part.samefile(path) for path in self._inputs):
                what = target if part in _parts(target) else f"{target} would replace {part}, which"
                raise LandlearnError(f"The output {what} is also an input. Choose another file.")

    def _discard(self) -> None:
        for draft in (*self._drafts.values(), *self._scratch):
            shutil.rmtree(draft.parent, ignore_errors=True)
        for folder in sorted(self._new_folders, reverse=True):
            with suppress(OSError):  # it holds an output
                folder.rmdir()


@contextmanager
def outputs(inputs: Iterable[PathLike] = ()) -> Iterator[Outputs]:
    """Publish the drafts together if the block succeeds. An inner block joins the outer one."""
    outer = _open.get()
    files = outer or Outputs()
    files.protect(inputs)
    if outer:
        yield outer
        return
    token = _open.set(files)
    try:
        yield files
        with files.publishing():
            pass
    finally:
        _open.reset(token)
        files._discard()


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """The draft of one file."""
    with outputs() as files, write_errors(path):
        yield files.draft(path)


def _target(path: PathLike) -> Path:
    if Path(path).as_posix().startswith("/vsi"):
        raise LandlearnError(f"The output {path} is not on a disk. Give an ordinary file name.")
    return Path(os.path.realpath(path))


def _parts(path: PathLike) -> list[Path]:
    """The file, and the other half of it if it is a shapefile's geometries or table."""
    own = Path(path)
    is_shapefile = own.suffix.lower() in _SHAPEFILE_PARTS
    return [own, *(map(own.with_suffix, _SHAPEFILE_PARTS) if is_shapefile else ())]


def _sidecars(target: Path) -> list[Path]:
    sidecars = [target.with_name(target.name + ending) for ending in _APPENDED_SIDECARS]
    if target.suffix.lower() == ".shp":
        sidecars += [target.with_suffix(suffix) for suffix in _SHAPEFILE_SIDECARS]
    elif target.suffix.lower() == ".csv":
        sidecars.append(target.with_suffix(".csvt"))  # the earlier table's field types
    return sidecars
