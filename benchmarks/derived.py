"""Window statistics and texture, file to file, beside SciPy, GRASS and Orfeo ToolBox."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from case import Row, Settings, scratch
from measure import command_cost, outside, qgis_command, seconds
from osgeo import gdal
from scipy import ndimage
from workloads import Array

from landlearn.core import Stack, derive_features
from landlearn.core.features.definitions import Definition, define

_CASES = {
    "b1_mean5": 32_000_000,
    "b1_stddev7": 32_000_000,
    "b1_contrast7": 32_000_000,
    "b1_entropy7": 4_000_000,
}
_GRASS = {"mean": "average", "stddev": "stddev", "contrast": "contrast", "entropy": "entr"}


def windows(settings: Settings) -> Iterator[Row]:
    """One feature of a Sentinel-2 band. SciPy and GRASS write the kind of GeoTIFF that we do.

    SciPy's script holds the band in memory, ignores nodata, and has no entropy. Orfeo ToolBox
    writes four moments for a deviation, and eight textures of one direction for a texture. It and
    GRASS take as long for contrast as for entropy, far longer than SciPy, so they skip that row.
    """
    source = workloads.DATA / "virginia_sentinel2_large" / "sentinel2_10band_10m.tif"
    image = gdal.Open(str(source)).ReadAsArray(band_list=[7])[None]
    samples = image.reshape(-1, 1)[::100]
    for name, pixels in _CASES.items():
        workload = workloads.Workload(
            name, "virginia_nir", image, None, samples, np.zeros(0), pixels
        )
        scene = workload.scene(settings.scale)
        with scratch() as folder:
            path = folder / "ours.tif"
            (definition,) = define(name, Stack(scene).features, job=settings.job)
            ours = seconds(partial(derive_features, scene, path, name, job=settings.job))
            compression = gdal.Open(str(path)).GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE")
            options = ["TILED=YES", *([f"COMPRESS={compression}", "ZLEVEL=1"] * bool(compression))]
            peers = _Peers(definition, scene, folder, options, settings.threads)
            times = {"SciPy": peers.scipy(), "GRASS": None, "Orfeo ToolBox": None}
            if definition.operation != "contrast":
                times |= {"GRASS": peers.grass(), "Orfeo ToolBox": peers.orfeo()}
            row = {"Feature": name, "Million pixels": f"{settings.scaled(pixels) / 1e6:.1f}"}
            row["Python API"] = f"{ours:.2f} s"
            for peer, elapsed in times.items():
                row[peer] = f"{elapsed:.2f} s, {elapsed / ours:.1f}x" if elapsed else "skipped"
            if settings.qgis:
                given = {"rasters": scene, "derive": name, "threads": settings.threads}
                elapsed, peak = command_cost(qgis_command("derivefeatures", **given, output=path))
                row["qgis_process"] = f"{elapsed:.2f} s, {peak:.0f} MB"
            yield row


@dataclass(frozen=True)
class _Peers:
    """Each program gives its seconds, or None if it is not installed or lacks the feature."""

    feature: Definition
    scene: Path
    folder: Path
    options: list[str]
    threads: int

    def scipy(self) -> float | None:
        def run() -> None:
            source = gdal.Open(str(self.scene))
            values = self._filtered(source.ReadAsArray())
            size, path = values.shape[::-1], str(self.folder / "scipy.tif")
            driver = gdal.GetDriverByName("GTiff")
            with driver.Create(path, *size, 1, gdal.GDT_Float32, self.options) as result:
                result.SetGeoTransform(source.GetGeoTransform())
                result.SetProjection(source.GetProjection())
                result.WriteArray(values)

        return None if self.feature.operation == "entropy" else seconds(run)

    def _filtered(self, values: Array) -> Array:
        own, size = self.feature, self.feature.size
        if own.operation == "mean":
            return np.asarray(ndimage.uniform_filter(values, size, np.float32))
        if own.operation == "stddev":
            mean = ndimage.uniform_filter(values, size, np.float64)
            squares = ndimage.uniform_filter(np.square(values, dtype=np.float64), size)
            return np.asarray(np.sqrt((squares - mean * mean).clip(0)), np.float32)
        steps = (values.astype(np.float32) - own.low) * (own.levels / (own.high - own.low))
        grey = np.pad(np.floor(steps.clip(0, own.levels - 1)), (0, 1), "edge")
        here, right, below, across = grey[:-1, :-1], grey[:-1, 1:], grey[1:, :-1], grey[1:, 1:]
        pairs = {
            (size, size - 1): (here - right) ** 2,
            (size - 1, size): (here - below) ** 2,
            (size - 1, size - 1): (here - across) ** 2 + (right - below) ** 2,
        }
        count = 2 * (size - 1) * (2 * size - 1)
        sums = (ndimage.uniform_filter(v, (h, w)) * (h * w / count) for (h, w), v in pairs.items())
        return np.asarray(sum(sums))

    def grass(self) -> float | None:
        if not shutil.which("grass"):
            return None
        own, script = self.feature, self.folder / "grass.sh"
        settings = f"size={own.size} method={_GRASS[own.operation]}"
        if own.levels:
            grey = f"int((band - {own.low}) * {own.levels / (own.high - own.low)})"
            work = [
                f"r.mapcalc 'grey = max(0, min({own.levels - 1}, {grey}))'",
                f"r.texture input=grey output=out {settings}",
            ]
        else:
            work = [f"r.neighbors input=band output=out {settings} nprocs={self.threads}"]
        scene, output = (shlex.quote(str(p)) for p in (self.scene, self.folder / "grass.tif"))
        lines = [
            *("set -e", f"r.external input={scene} output=band", "g.region raster=band", *work),
            f"r.out.gdal -fc input=$(g.list raster pattern='out*') output={output} type=Float32 "
            f"createopt={','.join(self.options)}",
        ]
        script.write_text("\n".join(lines))
        project = "-c", self.scene, self.folder / "project"
        return command_cost(outside("grass", *project, "--exec", "sh", script))[0]

    def orfeo(self) -> float | None:
        own, radius = self.feature, self.feature.size // 2
        options: dict[str, object]
        if own.operation == "mean":
            program, options = "Smoothing", {"type": "mean", "type.mean.radius": radius}
        elif own.operation == "stddev":
            program, options = "LocalStatisticExtraction", {"radius": radius}
        else:
            program = "HaralickTextureExtraction"
            # It refuses a minimum above its default maximum of 255.
            grey = {"xrad": radius, "yrad": radius, "min": 0, "max": own.high}
            options = {f"parameters.{k}": v for k, v in (grey | {"nbbin": own.levels}).items()}
        if not shutil.which(program := f"otbcli_{program}"):
            return None
        options |= {"in": self.scene, "out": self.folder / "orfeo.tif"}
        arguments = [word for key, value in options.items() for word in (f"-{key}", value)]
        threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": self.threads}
        return command_cost(outside(program, *arguments, **threads))[0]
