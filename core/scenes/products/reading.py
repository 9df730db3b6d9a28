"""From downloads to scenes that can be used together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ...runtime.errors import LandlearnError, listing
from ...runtime.job import checkpoint
from ...runtime.text import counted
from ..scene import Level, Scene
from .passes import Read, joined, newest
from .product import Download


@dataclass
class Found:
    """The `scenes` by date, then by precedence, and what the log should say of them."""

    scenes: list[Scene] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_downloads(downloads: Sequence[Download], needed: Collection[str] | None) -> Found:
    """Their scenes. `needed` are the common names of the bands to use; by default, all."""
    found, read, failed = Found(), {}, {}
    for download in downloads:
        checkpoint()
        try:
            read[download] = _read(download)
        except LandlearnError as error:
            failed[download] = error
    whole = {own.fields["id"] for own in read if "id" in own.fields}
    for download, problem in failed.items():
        if download.fields.get("id") not in whole:
            raise problem
        found.warnings.append(f"Skipped, as there is a whole copy of it: {problem}")
    read, dropped = newest(joined(read))
    _require_bands(read, needed)
    found.scenes = list(read.values())
    for product, count in Counter(scene.product for scene in found.scenes).items():
        found.notes.append(f"Found {counted(count, 'scene')} of {product}.")
    if dropped:
        found.notes.append(f"Skipped as copies or earlier versions: {_names(dropped)}.")
    warned: dict[str, list[str]] = {}
    for download, scene in read.items():
        for warning in download.warnings:
            warned.setdefault(warning, []).append(scene.name)
    found.warnings += [f"{warning}: {_names(names)}." for warning, names in warned.items()]
    return found


def require_one_level(scenes: Iterable[Scene]) -> None:
    """Refuse scenes whose values do not mean the same."""
    examples: dict[Level, Scene] = {}
    for scene in scenes:
        examples.setdefault(scene.level, scene)
    if len(examples) > 1:
        held = (f"'{own.name}' ({own.product}) holds {level}" for level, own in examples.items())
        raise LandlearnError(
            f"These scenes cannot be mixed, as their values differ in kind: {'; '.join(held)}. "
            "Give only one kind, by a folder of its own or a pattern, or download all at one level."
        )


def _read(download: Download) -> Scene:
    if download.problem:
        raise LandlearnError(download.problem)
    if not download.parts:
        example = listing(download.absent.values(), 3) if download.absent else "them"
        raise LandlearnError(
            f"'{download.name}' has no band files in '{download.folder}'. Download {example}, or "
            "remove what there is of it."
        )
    return download.product.read(download)


def _require_bands(read: Read, needed: Collection[str] | None) -> None:
    """Refuse a scene that lost a band. Bands that all scenes lack were left out on purpose."""
    counts = Counter(scene.product for scene in read.values())
    having = Counter((own.product, name) for own in read.values() for name in own.bands)
    for download, scene in read.items():
        names, alike = download.product.bands, counts[scene.product]
        lacking = [part for part in names if part not in download.parts and len(names) > 1]
        if needed is not None:
            lost = [part for part in lacking if names[part] in needed]
        else:
            lacking = [part for part in lacking if names[part] not in download.product.optional]
            listed = [part for part in lacking if part in download.absent and not download.chosen]
            lost = [part for part in listed if having[scene.product, names[part]]]
            if "item" not in download.files:
                lost += [p for p in lacking if 2 * having[scene.product, names[p]] >= alike]
            if len(listed) == alike == 1 and names[listed[0]] != "coastal":
                lost = listed
            if listed and not lost:
                files = listing((download.absent[part] for part in listed), 3) * (alike == 1)
                shown = listing(names[part] for part in listed) + f" ({files})" * bool(files)
                download.warnings.append(f"Not downloaded, and so not used, are {shown}")
        if lost := list(dict.fromkeys(lost)):
            raise LandlearnError(
                f"'{scene.name}' lacks {listing(names[part] for part in lost)}: there is no "
                f"{listing(map(download.file_name, lost), 3)} in '{download.folder}'. Download "
                f"what is missing, or use only its other bands: {listing(scene.bands)}."
            )
        if coarser := [
            f for p, f in download.coarser.items() if needed is None or names[p] in needed
        ]:
            raise LandlearnError(
                f"'{scene.name}' lacks {listing(coarser, 3)}, and has only a coarser copy. "
                "Download the product again."
            )


def _names(names: Iterable[str]) -> str:
    return listing(map(repr, dict.fromkeys(names)), 5)
