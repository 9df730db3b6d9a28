"""QGIS can install the zip, and the pip package is complete.

The zip's files meet the plugin repository's rules. Its metadata does so only once it has the
project's addresses, and until then the build must say what is missing.
"""

import ast
import configparser
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).resolve().parent.parent
SOURCE_FOLDERS = ("algorithms", "core", "provider")


def source_files():
    """Return every file of the source folders, code or not, relative to the root."""
    found = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    return {
        path.relative_to(ROOT)
        for path in found
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }


def declared_packages(pyproject):
    project = pyproject["project"]
    requirements = set(project["dependencies"]).union(*project["optional-dependencies"].values())
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def package_of(folder):
    return ".".join(("landlearn", *folder.parts))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, ROOT / "scripts" / "build_zip.py", folder], check=True)
    (path,) = folder.iterdir()
    with zipfile.ZipFile(path) as opened:
        yield opened


@pytest.fixture(scope="module")
def metadata(archive):
    parser = configparser.ConfigParser()
    parser.read_string(archive.read("landlearn/metadata.txt").decode())
    return parser["general"]


@pytest.fixture(scope="module")
def pyproject():
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def test_zip_is_one_folder_named_for_the_plugin(archive):
    assert {PurePosixPath(name).parts[0] for name in archive.namelist()} == {"landlearn"}


def test_zip_is_within_the_size_limit(archive):
    assert Path(archive.filename).stat().st_size <= 25_000_000


def test_zip_holds_the_licence_and_the_entry_point(archive):
    assert b"GNU GENERAL PUBLIC LICENSE" in archive.read("landlearn/LICENSE")
    assert b"def classFactory(" in archive.read("landlearn/__init__.py")


def test_zip_holds_all_the_source(archive):
    expected = {f"landlearn/{path.as_posix()}" for path in source_files()}
    assert expected - set(archive.namelist()) == set()


def test_zip_holds_no_tests_caches_or_hidden_files(archive):
    parts = {part for name in archive.namelist() for part in PurePosixPath(name).parts}
    assert [part for part in parts if part.startswith((".", "test", "__pycache__"))] == []


def test_zip_holds_no_binaries_or_shell_scripts(archive):
    for entry in archive.infolist():
        content = archive.read(entry)
        assert b"\0" not in content, entry.filename
        assert not content.startswith(b"#!"), entry.filename
        assert not entry.filename.endswith((".sh", ".bat", ".cmd", ".ps1")), entry.filename
        assert not (entry.external_attr >> 16) & 0o111, entry.filename


def test_zip_holds_the_icons(archive, metadata):
    icons = {f"landlearn/icons/{path.name}" for path in (ROOT / "icons").glob("*.svg")}
    assert f"landlearn/{metadata['icon']}" in icons
    assert icons <= set(archive.namelist())


def test_zip_holds_the_example_models(archive):
    assert sum(name.endswith(".model3") for name in archive.namelist()) == 5


def test_metadata_declares_a_provider_for_qgis_3_and_4(metadata):
    assert all(metadata[key] for key in ("name", "description", "author"))
    assert metadata["hasProcessingProvider"] == "yes"
    assert (metadata["qgisMinimumVersion"], metadata["qgisMaximumVersion"]) == ("3.44", "4.99")


@pytest.mark.parametrize(
    "given", [(), ("email",), ("repository", "tracker"), ("email", "repository", "tracker")]
)
def test_the_build_names_the_fields_that_the_plugin_repository_would_miss(tmp_path, given):
    addresses = ("email", "repository", "tracker")
    lines = (ROOT / "metadata.txt").read_text(encoding="utf-8").splitlines()
    lines = [line for line in lines if not line.startswith(addresses)]
    lines += [f"{name}=given" for name in given]
    (tmp_path / "metadata.txt").write_text("\n".join(lines), encoding="utf-8")
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(ROOT / "scripts" / "build_zip.py", tmp_path / "scripts")
    done = subprocess.run([sys.executable, script], check=True, capture_output=True, text=True)
    missing = ", ".join(name for name in addresses if name not in given)
    assert done.stderr.endswith(f"metadata.txt has: {missing}.\n") if missing else not done.stderr


def test_metadata_names_the_dependencies(metadata, pyproject):
    # No QGIS installation is without GDAL.
    needed = declared_packages(pyproject) - {"gdal"}
    assert [name for name in needed if name not in metadata["about"]] == []


def test_the_packages_declared_are_those_imported(pyproject):
    imported = set()
    for path in (path for path in source_files() if path.suffix == ".py"):
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    names = {"osgeo": "gdal", "sklearn": "scikit-learn", "skimage": "scikit-image"}
    names["PIL"] = "pillow"
    # These come with QGIS and with numba.
    imported -= sys.stdlib_module_names | {"qgis", "processing", "llvmlite"}
    assert {names.get(name, name) for name in imported} == declared_packages(pyproject)


def test_plugin_zip_and_package_have_one_version(archive, metadata, pyproject):
    assert metadata["version"] == pyproject["project"]["version"]
    assert Path(archive.filename).name == f"landlearn-{metadata['version']}.zip"


def test_package_list_is_complete(pyproject):
    packages = {package_of(path.parent) for path in source_files() if path.suffix == ".py"}
    assert set(pyproject["tool"]["setuptools"]["packages"]) == packages | {"landlearn"}


def test_package_data_is_complete(pyproject):
    declared = {
        path.relative_to(ROOT)
        for package, patterns in pyproject["tool"]["setuptools"]["package-data"].items()
        for pattern in patterns
        for path in ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    assert {path for path in source_files() if path.suffix != ".py"} - declared == set()


def test_example_stays_small():
    assert sum(path.stat().st_size for path in (ROOT / "examples").rglob("*")) < 3_000_000
