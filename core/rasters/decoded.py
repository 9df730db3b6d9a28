"""Keeping blocks that are slow to decode, as JPEG 2000's are, for the windows that share them.

A row of blocks of a year's scenes takes gigabytes, so most wait in a temporary file.
"""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import IO, Any, NamedTuple

import numpy as np
from osgeo import gdal, gdal_array

from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from .grid import Window

_MEMORY_BYTES = 64 << 20
_LARGEST_BLOCK_BYTES = 64 << 20
_LARGE_BLOCK_PIXELS = 512 * 512
# Past this size of the file, a raster keeps only the rows that a window and its margin can touch.
_AMPLE_FILE_BYTES = 2 << 30
_ROWS_KEPT = 4


class _Key(NamedTuple):
    row: int
    column: int
    number: int


class _Layout(NamedTuple):
    """`is_slow` blocks are always kept, and others only if a window cuts through them."""

    raster: Window
    width: int
    height: int
    dtype: np.dtype
    n_bands: int
    is_slow: bool


class _Shelf:
    """Where the blocks of one raster lie in the file."""

    def __init__(self, layout: _Layout) -> None:
        self.offsets: dict[_Key, int] = {}
        self.slot_bytes = layout.width * layout.height * layout.dtype.itemsize
        self.most = _ROWS_KEPT * layout.n_bands * -(-layout.raster.width // layout.width)


class _Store:
    """One for all rasters. It goes, with its file, when the last of them does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._memory: OrderedDict[tuple[_Shelf, _Key], Array] = OrderedDict()
        self._held = self._end = self._room = 0
        self._file: IO[bytes] | None = None
        self.released: list[_Shelf] = []
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def copy(self, shelf: _Shelf, key: _Key, block: Window, part: Window, out: Array) -> bool:
        """Copy part of a block to `out`, if the block is kept."""
        rows, columns = part.slices(block)
        with self._lock:
            if (values := self._memory.get((shelf, key))) is not None:
                self._memory.move_to_end((shelf, key))
                values = values[rows]
            elif self._file and key in shelf.offsets:
                values = np.empty((part.height, block.width), out.dtype)
                self._file.seek(shelf.offsets[key] + rows.start * values.strides[0])
                if self._file.readinto(values.data) != values.nbytes:  # type: ignore[attr-defined]
                    return False
            else:
                return False
        out[:] = values[:, columns]
        return True

    def keep(self, shelf: _Shelf, key: _Key, values: Array) -> None:
        with self._lock:
            while self.released:
                self._forget(self.released.pop())
            if (shelf, key) not in self._memory:
                self._memory[shelf, key] = values
                self._held += values.nbytes
            while self._held > _MEMORY_BYTES:
                (shelf, key), values = self._memory.popitem(last=False)
                self._held -= values.nbytes
                # With no room on the disk, a block is merely decoded again.
                with suppress(OSError):
                    self._spill(shelf, key, values)

    def _forget(self, shelf: _Shelf) -> None:
        self._free[shelf.slot_bytes] += shelf.offsets.values()
        for own in [own for own in self._memory if own[0] is shelf]:
            self._held -= self._memory.pop(own).nbytes

    def _spill(self, shelf: _Shelf, key: _Key, values: Array) -> None:
        if self._file is None:
            self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offsets, is_full = shelf.offsets, self._end + shelf.slot_bytes > self._room
        if key in offsets:
            return
        if free := self._free[shelf.slot_bytes]:
            offset = free.pop()
        elif not is_full and (self._end < _AMPLE_FILE_BYTES or len(offsets) < shelf.most):
            offset, self._end = self._end, self._end + shelf.slot_bytes
        elif offsets:
            # Windows go row by row, so the top block is done with, unless a new pass has begun.
            offset = offsets.pop(min(offsets) if min(offsets).row < key.row - 1 else max(offsets))
        else:
            return
        self._file.seek(offset)
        if self._file.write(values.data) == values.nbytes:
            offsets[key] = offset


_stores: weakref.WeakValueDictionary[None, _Store] = weakref.WeakValueDictionary()


class DecodedBlocks:
    """Reads the bands of one raster through the store."""

    def __init__(self, layout: _Layout) -> None:
        self._layout, self._shelf = layout, _Shelf(layout)
        self._store = _stores.setdefault(None, _Store())
        self._decoding: dict[Window, threading.Lock] = {}
        weakref.finalize(self, self._store.released.append, self._shelf)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._layout,)

    @classmethod
    def of(cls, dataset: gdal.Dataset, *, also_geotiff: bool) -> DecodedBlocks | None:
        """For JPEG 2000 and, on request, a compressed GeoTIFF with large tiles; otherwise None."""
        bands = [dataset.GetRasterBand(n + 1) for n in range(dataset.RasterCount)]
        (width, height), driver = bands[0].GetBlockSize(), dataset.GetDriver().ShortName
        dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(bands[0].DataType))
        is_slow = driver.startswith("JP2")
        is_large = driver == "GTiff" and width * height >= _LARGE_BLOCK_PIXELS
        is_large = is_large and bool(dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE"))
        if (
            not (is_slow or (also_geotiff and is_large))
            or width * height * len(bands) * dtype.itemsize > _LARGEST_BLOCK_BYTES
            or len({band.DataType for band in bands}) > 1
        ):
            return None
        raster = Window(0, 0, dataset.RasterXSize, dataset.RasterYSize)
        return cls(_Layout(raster, width, height, dtype, len(bands), is_slow))

    def suits(self, window: Window) -> bool:
        """Whether a window is better read through the store."""
        return self._layout.is_slow or any(b != b.overlap(window) for b in self._blocks(window))

    def read(
        self,
        opened: Callable[[], AbstractContextManager[gdal.Dataset]],
        window: Window,
        numbers: Sequence[int],
    ) -> Array:
        """(bands, rows, columns). The raster is `opened` only for blocks that are not kept."""
        layout, store, shelf = self._layout, self._store, self._shelf
        values = np.empty((len(numbers), *window.shape), layout.dtype)
        for block in self._blocks(window):
            checkpoint()
            part, place = block.overlap(window), (block.row // layout.height, block.column)
            # A thread waits for a block that another is decoding.
            with self._decoding.setdefault(block, threading.Lock()):
                lacking = [
                    (number, out)
                    for number, out in zip(
                        numbers, values[(..., *part.slices(window))], strict=True
                    )
                    if not store.copy(shelf, _Key(*place, number), block, part, out)
                ]
                if not lacking:
                    continue
                # JPEG 2000 decodes all bands of a block, whichever are asked for.
                wanted = range(1, layout.n_bands + 1) if layout.is_slow else dict(lacking)
                with opened() as dataset:
                    decoded = dataset.ReadAsArray(*block, band_list=[*wanted])
                bands = dict(zip(wanted, np.reshape(decoded, (-1, *block.shape)), strict=True))
                for number, out in lacking:
                    out[:] = bands[number][part.slices(block)]
                for number, band in bands.items():
                    store.keep(shelf, _Key(*place, number), band.copy() if len(bands) > 1 else band)
        return values

    def _blocks(self, window: Window) -> list[Window]:
        raster, width, height, *_ = self._layout
        return [
            Window(column, row, width, height).overlap(raster)
            for row in range(window.row // height * height, window.bottom, height)
            for column in range(window.column // width * width, window.right, width)
        ]
