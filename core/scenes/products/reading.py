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

_MOST_LOST = 2


@dataclass
class Found:
    """The `scenes` by date, then by precedence, and what the log should say of them.

    No output may replace `files`, among which are those of the dates that were passed over.
    """

    scenes: list[Scene] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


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
    """Refuse a scene that lacks a needed band; by default, one that it seems to have lost."""
    counts = Counter(scene.product for scene in read.values())
    having = Counter((own.product, name) for own in read.values() for name in own.bands)
    for download, scene in read.items():
        names = download.product.bands
        lacking = [part for part in names if part not in download.parts]
        if needed is None:
            shares = {p: having[scene.product, names[p]] / counts[scene.product] for p in lacking}
            lost = _lost(download, shares, is_alone=counts[scene.product] == 1)
        else:
            lost = [part for part in lacking if names[part] in needed]
        if lost:
            raise LandlearnError(
                f"'{scene.name}' lacks {listing(names[part] for part in lost)}: there is no "
                f"{listing(map(download.file_name, lost), 3)} in '{download.folder}'. Download "
                f"what is missing, or use only its other bands: {listing(scene.bands)}."
            )
        coarser = [f for p, f in download.coarser.items() if needed is None or names[p] in needed]
        if coarser:
            raise LandlearnError(
                f"'{scene.name}' lacks {listing(coarser, 3)}, and has only a coarser copy. "
                "Download the product again."
            )


def _lost(download: Download, shares: dict[str, float], *, is_alone: bool) -> list[str]:
    """The bands that a scene lacks by mishap. Users leave out several, or the same in every scene.

    `shares` says, for each part that it lacks, how many of its product's scenes have that.
    """
    names = download.product.bands
    lacking = [part for part in shares if names[part] not in download.product.optional]
    listed = [part for part in lacking if part in download.absent and download.chosen is None]
    usual = [part for part in lacking if shares[part] >= 1 / 2 and "item" not in download.files]
    if lost := [part for part in listed if shares[part]] or usual * (len(usual) <= _MOST_LOST):
        return lost
    if is_alone and len(listed) == 1 and names[listed[0]] != "coastal":
        return listed
    if left_out := listed or usual:
        files = f" ({listing(map(download.file_name, left_out), 3)})" * is_alone
        shown = listing(names[part] for part in left_out)
        download.warnings.append(f"These scenes have no file for {shown}{files}")
    return []


def _names(names: Iterable[str]) -> str:
    return listing(map(repr, dict.fromkeys(names)), 5)
