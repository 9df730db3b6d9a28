"""Which scenes are tiles or versions of one observation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta

from ..scene import Scene
from .files import archive_of
from .product import Download

# Neighbouring scenes of a pass are under half a minute apart, and two passes at least six.
_SAME_PASS = timedelta(minutes=3)

type Read = Mapping[Download, Scene]


def joined(read: Read) -> dict[Download, Scene]:
    """The scenes with their `overpass`. A pass that crosses midnight has the day of its start."""
    passes: dict[tuple[str, int], list[list[Download]]] = {}
    scenes, undated = {}, Counter[object]()
    for download in sorted(read, key=_time):
        scene, family = read[download], download.product.family
        if download.date is None:
            # Only their places tell tiles from other dates.
            undated[family, _place(download)] += 1
            scenes[download] = replace(
                scene, overpass=f"{family} {undated[family, _place(download)]}"
            )
            continue
        day = download.date.toordinal()
        nearby = (own for start in (day - 1, day) for own in passes.get((family, start), ()))
        if not (tiles := next((own for own in nearby if _is_part(download, own)), [])):
            passes.setdefault((family, day), []).append(tiles)
        tiles.append(download)
        first = tiles[0]
        told = first.fields.get("satellite"), first.fields.get("track") or first.moment
        overpass = " ".join(str(word) for word in (family, *told) if word)
        scenes[download] = replace(scene, date=first.date or date.min, overpass=overpass)
    return scenes


def newest(read: Read) -> tuple[dict[Download, Scene], list[str]]:
    """The scenes by date, newest first; and the names of those that were copies or are superseded.

    Products of one version may be the halves of a tile, so only true copies of them are dropped.
    """
    ordered = sorted(read, key=lambda own: (read[own].name, own.folder))
    ordered.sort(key=lambda own: _precedence(own, read[own]), reverse=True)
    kept, dropped = {}, []
    versions: dict[object, str] = {}
    copies = set()
    for download in ordered:
        scene, version = read[download], download.fields.get("version", "")
        tile = scene.product, scene.date, scene.overpass, download.fields.get("tile")
        place = _place(download)
        copy = *tile, scene.name, place, download.fields.get("made")
        is_old = bool(version and tile[-1]) and versions.setdefault(tile, version) != version
        if is_old or (place and copy in copies):
            dropped.append(scene.name)
        else:
            kept[download] = scene
        copies.add(copy)
    return dict(sorted(kept.items(), key=lambda own: (own[1].date, own[1].overpass))), dropped


def _time(download: Download) -> tuple[date, bool, datetime]:
    """Those that tell their pass come first, so that the others can join them."""
    is_told = "track" in download.fields or download.moment is not None
    return download.date or date.min, not is_told, download.moment or datetime.min


def _is_part(download: Download, tiles: list[Download]) -> bool:
    first, last = tiles[0], tiles[-1]
    satellites = {own.fields.get("satellite") or None for own in (first, last, download)}
    if len(satellites - {None}) > 1:
        return False
    if "track" in download.fields and "track" in first.fields:
        return download.fields["track"] == first.fields["track"]
    if download.moment and last.moment:
        return abs(download.moment - last.moment) <= _SAME_PASS
    return download.date == first.date


def _precedence(download: Download, scene: Scene) -> tuple[str, str, int, bool]:
    fields, path = download.fields, download.files[download.parts[0]]
    made = fields.get("made", "").zfill(4)
    return fields.get("version", ""), made, len(scene.bands), archive_of(path) is None


def _place(download: Download) -> object:
    """What tells a copy of a scene from another part of it: its corner, or else its length."""
    header = download.header(download.parts[0])
    return header.transform or (header.size if download.date else ())
