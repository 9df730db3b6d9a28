"""Prediction on a real scheduler and real worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import pytest
from qgis.core import QgsProcessingException

import landscapes
from builders import box, read_raster, write_raster, write_vector
from landlearn.core import Job, LandlearnError, predict

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        for _ in range(600):
            if (folder / "address.json").exists() and (folder / "address.json").stat().st_size:
                break
            time.sleep(0.1)
        self.address = json.loads((folder / "address.json").read_text())["address"]

    def start(self, role, *arguments, **environment):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOCAL]
        environment = {**os.environ, **environment}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment, **quiet))
        return self.processes[-1]

    def add_workers(self, count, **environment):
        with distributed.Client(self.address, set_as_default=False) as client:
            before = len(client.nthreads())
            options = self.address, "--no-nanny", "--nthreads", "1", "--local-directory", "."
            workers = [self.start("worker", *options, **environment) for _ in range(count)]
            client.wait_for_workers(before + count, timeout=60)
        return workers


@pytest.fixture
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.fixture
def scene(stripes, tmp_path, monkeypatch):
    """Several blocks with holes, at a relative path."""
    monkeypatch.chdir(tmp_path)
    values = np.tile(read_raster(stripes.image), (1, 100, 30))
    values += np.random.default_rng(0).integers(300, size=values.shape, dtype=np.uint16)
    values[0, ::17, ::13] = 0
    return write_raster("scene.tif", values, ["blue", "green", "red", "nir"], nodata=0)


def test_the_maps_are_identical_even_if_a_worker_is_killed(run, stripes, scene, cluster):
    doomed, _ = cluster.add_workers(2)
    given = {"MODEL": stripes.model, "RASTERS": [scene]}
    given["MASK"] = write_vector("mask.gpkg", [box(5, 5, 200, 3900)])
    for name, more in (("local", {}), ("far", {"SCHEDULER": cluster.address})):
        done = run("predict", **given, **more, OUTPUT=f"{name}.tif", PROBABILITY=f"{name}_p.tif")
    assert "2 threads of the cluster" in done.log
    assert np.array_equal(read_raster("far.tif"), read_raster("local.tif"))
    assert np.array_equal(read_raster("far_p.tif"), read_raster("local_p.tif"))

    job = Job(on_progress=lambda share: share > 0.2 and doomed.kill())
    options = {"mask": "mask.gpkg", "scheduler": cluster.address, "job": job}
    predict(stripes.model, scene, probability="again.tif", **options)
    assert doomed.wait(5)
    assert np.array_equal(read_raster("again.tif"), read_raster("local_p.tif"))

    job = Job(on_progress=lambda share: share > 0.2 and cluster.scheduler.kill())
    with pytest.raises(LandlearnError, match=r"The cluster at .* failed"):
        predict(stripes.model, scene, "lost.tif", scheduler=cluster.address, job=job)
    assert not Path("lost.tif").exists()


def test_smoothing_and_the_overview_are_the_same_on_a_cluster(cluster, tmp_path):
    cluster.add_workers(1)
    truth = landscapes.farmland(200)
    image, points = landscapes.labelled(tmp_path, truth, landscapes.imagery(truth))
    model, options = landscapes.forest(image, points), {"smoothing": "edge_aware", "overview": True}
    local = predict(model, image, probability=tmp_path / "local.tif", **options).overview
    options |= {"scheduler": cluster.address, "job": Job(tile_size=100)}
    far = predict(model, image, probability=tmp_path / "far.tif", **options).overview
    assert np.array_equal(read_raster(tmp_path / "far.tif"), read_raster(tmp_path / "local.tif"))
    assert far.is_smoothed and np.array_equal(far.margin, local.margin)
    assert far.hectares == pytest.approx(local.hectares)


def test_workers_that_cannot_do_the_work_are_named(run, stripes, scene, cluster):
    def refusal():
        with pytest.raises(QgsProcessingException) as caught:
            run(
                "predict",
                MODEL=stripes.model,
                RASTERS=[scene],
                SCHEDULER=cluster.address,
                OUTPUT="map.tif",
            )
        assert not Path("map.tif").exists()
        return str(caught.value)

    assert "has no workers" in refusal()
    cluster.add_workers(1, GDAL_SKIP="GTiff COG LIBERTIFF")
    assert "scene.tif cannot be read. Every worker must see" in refusal()
    cluster.add_workers(1, PYTHONPATH="")
    assert "cannot run Landlearn" in refusal()


def test_an_unreachable_scheduler_is_named(run, stripes, scene):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(
            QgsProcessingException, match=f"No Dask scheduler answers at '{address}'"
        ):
            run("predict", MODEL=stripes.model, RASTERS=[scene], SCHEDULER=address, OUTPUT="m.tif")
