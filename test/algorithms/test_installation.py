"""The zip works in a clean profile, and the code is spelt as QGIS 4 wants it."""

import ast
import os
import subprocess
import sys
import zipfile
from enum import Enum
from importlib import import_module
from pathlib import Path

import pytest

from builders import ROOT, read_raster

OPTIONAL = ("xgboost", "skimage", "numba", "distributed")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The variables of a profile that has the zip, but no checkout and no optional package."""
    folder = tmp_path_factory.mktemp("clean")
    subprocess.run([sys.executable, ROOT / "scripts" / "build_zip.py", folder], check=True)
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as archive:
        archive.extractall(folder / "profiles" / "default" / "python" / "plugins")
    (folder / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({OPTIONAL}))"
    )
    paths = os.environ["PYTHONPATH"].split(os.pathsep)
    paths = [str(folder), *(path for path in paths if not Path(path, "landlearn").exists())]
    variables = {
        "PYTHONPATH": os.pathsep.join(paths),
        "QGIS_PLUGINPATH": "",
        "QGIS_CUSTOM_CONFIG_PATH": str(folder),
    }
    options = {"env": {**os.environ, **variables}, "cwd": folder, "capture_output": True}
    assert subprocess.run([sys.executable, "-c", "import landlearn"], **options).returncode
    subprocess.run(["qgis_process", "plugins", "enable", "landlearn"], check=True, **options)
    return variables


def test_the_zip_does_the_main_job_without_optional_packages(
    qgis_process, clean, stripes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    done = qgis_process(
        "classifyimage",
        **stripes.sampling,
        SELECTION="rfe",
        FOLDS=2,
        HYPERPARAMETERS="trees=10",
        OUTPUT=tmp_path / "map.tif",
        MODEL=tmp_path / "model.landlearn",
        REPORT=tmp_path / "report.html",
        environment=clean,
    )
    assert (read_raster(done["OUTPUT"]) == stripes.truth).mean() > 0.99
    assert "forest" in Path(done["REPORT"]).read_text(encoding="utf-8")


def test_a_missing_optional_package_is_named(qgis_process, clean, stripes, tmp_path):
    done = qgis_process(
        "segment", RASTERS=stripes.image, OUTPUT=tmp_path / "segments.tif", environment=clean
    )
    assert done.code != 0
    assert "needs the Python package scikit-image" in done.messages
    assert "Traceback" not in done.messages


def test_an_old_gdal_gets_a_plain_message(qgis_process, stripes, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from osgeo import gdal\ngdal.__version__ = '3.6.2'")
    older = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])}
    done = qgis_process("smoothmap", MAP=stripes.map, OUTPUT=tmp_path / "m.tif", environment=older)
    assert done.code != 0
    assert "needs GDAL 3.8 or later, but this Python has 3.6.2" in done.messages
    assert "Traceback" not in done.messages


def outdated_spellings(source):
    """What Qt 6 lacks: PyQt5, `exec_`, QVariant's types, and enum values outside their enum."""
    nodes, names = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if "PyQt5" in ast.unparse(node):
                yield ast.unparse(node)
            elif (getattr(node, "module", None) or "").startswith("qgis"):
                module = import_module(node.module)
                names |= {a.asname or a.name: getattr(module, a.name, None) for a in node.names}

    def resolve(node):
        if isinstance(node, ast.Attribute):
            return getattr(resolve(node.value), node.attr, None)
        return names.get(node.id) if isinstance(node, ast.Name) else None

    for node in (node for node in nodes if isinstance(node, ast.Attribute)):
        value, text = resolve(node), ast.unparse(node)
        is_enum = isinstance(value, Enum | int) and type(value) not in (int, bool)
        is_unscoped = is_enum and resolve(node.value) is not type(value)
        if is_unscoped or node.attr == "exec_" or text.startswith("QVariant."):
            yield text


def test_outdated_spellings_are_noticed():
    imports = "from qgis.core import Qgis, QgsProcessing\nfrom qgis.PyQt.QtCore import Qt\n"
    old = ["Qt.NoPen", "QgsProcessing.TypeRaster", "QVariant.Int", "import PyQt5.QtCore"]
    new = ["Qt.PenStyle.NoPen", "Qgis.ProcessingSourceType.Raster", "Qgis.QGIS_VERSION_INT"]
    assert set(outdated_spellings(imports + "\n".join(old + new))) == set(old)


def test_the_code_is_spelt_as_qgis_4_wants_it():
    paths = [path for part in ("algorithms", "provider") for path in (ROOT / part).rglob("*.py")]
    found = [(path.name, text) for path in paths for text in outdated_spellings(path.read_bytes())]
    assert found == []
