"""Every entry of RASTERS is used or refused by name, and gives away no credential."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from osgeo import gdal
from qgis.core import QgsMeshLayer, QgsProcessingException, QgsVectorLayer

from builders import NORTH, WEST, read_raster, write_raster, write_vector
from landlearn.core.runtime.spatial import gdal_errors

# In a process of its own, as QGIS holds Python's lock while it opens a layer.
SERVER = """
import http.server, pathlib, re
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = pathlib.Path(self.path.partition("?")[0][1:])
        if not path.is_file():
            return self.send_error(403)
        data = path.read_bytes()
        wanted = re.findall(r"\\d+", self.headers.get("Range", ""))
        first, last = map(int, wanted or (0, len(data)))
        part = data[first : last + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)
    do_HEAD = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], cwd=tmp_path, **pipes) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.fixture
def sampled(run, stripes, tmp_path):
    """The features that sampling these rasters gives."""

    def sampled(*rasters):
        run(
            "samplerasters", **stripes.sampling | {"RASTERS": [*rasters]}, OUTPUT=tmp_path / "s.csv"
        )
        return set(Path("s.csv").read_text().splitlines()[0].split(","))

    return sampled


def translate(target, source, options=""):
    with gdal_errors("translating"):
        gdal.Translate(str(target), source, options=options).Close()
    return str(Path(target).absolute())


def test_netcdf_files_are_rasters(sampled, stripes):
    plain = write_raster("plain.tif", read_raster(stripes.image))
    several, one = translate("several.nc", plain), translate("one.nc", plain, "-b 1")
    assert sampled(several) >= {"Band1", "Band4"}
    assert sampled(stripes.image, one) >= {"red", "one"}
    assert sampled(stripes.image, f'NETCDF:"{several}":Band2') >= {"red", "Band2"}
    assert sampled(stripes.image, QgsMeshLayer(one, "mesh", "mdal")) >= {"red", "one"}


def test_a_geopackage_of_features_and_a_raster_is_a_raster(sampled, stripes):
    both = translate("both.gpkg", stripes.image, "-b 1")
    write_vector(both, ["POINT (1 1)"], layer="points", label=[1])
    assert len(sampled(stripes.image, both)) == len(sampled(stripes.image)) + 1


def test_a_vector_layer_is_refused_by_name(sampled, stripes):
    for given in stripes.training, QgsVectorLayer(str(stripes.training), "training"):
        with pytest.raises(QgsProcessingException, match="RASTERS: 'training' is not a raster"):
            sampled(stripes.image, given)


def test_a_folder_or_a_pattern_of_tiles_is_mapped(run, stripes, tmp_path):
    data, names = read_raster(stripes.image), ["blue", "green", "red", "nir"]
    for left in 0, 18:
        transform = WEST + 10 * left, 10, 0, NORTH, 0, -10
        write_raster(f"tiles/{left}.tif", data[..., left : left + 18], names, transform=transform)
    for given in "tiles", ["tiles/*.tif"]:
        done = run("predict", MODEL=stripes.model, RASTERS=given, OUTPUT=tmp_path / "map.tif")
        assert_array_equal(read_raster(done["OUTPUT"])[0], stripes.truth)
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("predict", MODEL=stripes.model, RASTERS="tiles", OUTPUT=tmp_path / "tiles/18.tif")


@pytest.mark.parametrize("parameter", ["RASTERS", "GRID", "MASK"])
def test_no_output_replaces_a_file_two_vrts_down(run, stripes, parameter):
    image = translate("image.tif", stripes.image)
    given = {"RASTERS": stripes.image, parameter: translate("b.vrt", translate("a.vrt", image))}
    with pytest.raises(QgsProcessingException, match="also an input"):
        run("predict", MODEL=stripes.model, **given, OUTPUT=image)


def test_no_output_replaces_a_file_behind_vector_vrts(qgis_process, tmp_path):
    write_vector("a.csv", **{"class": [1, 2] * 9, "x": range(18)})
    for name, source in ("b.vrt", "a.csv"), ("c.vrt", "b.vrt"):
        Path(name).write_text(
            f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource relativeToVRT="1">{source}'
            "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
        )
    outputs = {"OUTPUT_TRAIN": tmp_path / "a.csv", "OUTPUT_TEST": tmp_path / "test.csv"}
    # In a process of its own: GDAL crashes at exit if QGIS still holds a chain of vector VRTs.
    done = qgis_process("splitsamples", SAMPLES=tmp_path / "c.vrt", **outputs)
    assert done.code == 1 and "also an input" in done.messages


@pytest.mark.parametrize(
    "form",
    [
        "/vsicurl/http://{host}/dem.tif?se=2030&sig=a/SECRET.b/SECRET",
        "/vsicurl/http://me:SECRET@{host}/dem.tif",
        "http://{host}/dem.tif?sig=SECRET",
        "/vsizip/{{/vsicurl/http://{host}/dem.zip?sig=SECRET}}/dem.tif",
    ],
)
def test_no_credential_reaches_a_file_or_the_log(run, stripes, host, tmp_path, form):
    write_raster("dem.tif", read_raster(stripes.image)[0])
    with zipfile.ZipFile("dem.zip", "w") as archive:
        archive.write("dem.tif")
    url = form.format(host=host)
    given = stripes.sampling | {"RASTERS": [stripes.image, url]}
    outputs = {"MODEL": "m.landlearn", "REPORT": "r.html", "OUTPUT": "map.tif"}
    outputs = {name: tmp_path / "out" / file for name, file in outputs.items()}
    log = run("classifyimage", **given, HYPERPARAMETERS="trees=5", **outputs).log
    assert "bands from 'image', 'dem'" in log
    assert "SECRET" not in log
    with zipfile.ZipFile(outputs["MODEL"]) as model:
        contents = [model.read(name) for name in model.namelist()]
    contents += [file.read_bytes() for file in Path("out").iterdir()]
    assert not any(b"SECRET" in content for content in contents)
    with pytest.raises(QgsProcessingException, match="absent") as refusal:
        run("classifyimage", **given | {"RASTERS": [url.replace("dem", "absent")]}, **outputs)
    assert "SECRET" not in str(refusal.value)
