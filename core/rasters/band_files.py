"""The margin of a scene that is given as one file a band."""

from __future__ import annotations

from collections.abc import Sequence

from .source import Source

# The bands of a scene end a few pixels apart, so their margins overlap by no more than this.
_SAME_MARGIN = 0.8


def share_margins(sources: Sequence[Source]) -> None:
    """Give files of one band the margin that they have in common.

    One file alone cannot tell a margin from a sea at height 0, and neither can a height and its
    slope. So it takes three files of whole numbers, or most of all the bands.
    """
    n_bands = sum(len(source.bands) for source in sources)
    scenes: list[tuple[int, list[Source]]] = []
    for source in sources:
        for value in source.edges if len(source.bands) == 1 else ():
            for other, files in scenes:
                if other == value and _are_alike(files[0], source, value):
                    files.append(source)
                    break
            else:
                scenes.append((value, [source]))
    for value, files in scenes:
        is_whole = files[0].bands[1].stored.kind != "f"
        if len(files) >= (3 if is_whole else max(3, n_bands // 2 + 1)) or len(files) == n_bands > 1:
            files[0].add_margin(value, files[1:])


def _are_alike(first: Source, second: Source, value: int) -> bool:
    if first.grid != second.grid or first.bands[1].stored != second.bands[1].stored:
        return False
    ours, theirs = first.edges[value], second.edges[value]
    return bool((ours & theirs).sum() >= _SAME_MARGIN * (ours | theirs).sum())
