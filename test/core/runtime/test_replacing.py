"""A run replaces all its files or none."""

import os

import pytest

from landlearn.core import LandlearnError
from landlearn.core.runtime.outputs import outputs

EARLIER = {"map.tif": "old", "map.tif.ovr": "old", "map.qml": "old", "report.html": "old"}
on_windows = pytest.mark.skipif(os.name != "nt", reason="other systems replace an open file")


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    for name, text in EARLIER.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def draft_all(files, folder):
    for name in ("map.tif", "model", "report.html"):
        files.draft(folder / name).write_text("new")
    files.draft(folder / "map.tif").with_suffix(".qml").write_text("new")


def test_a_failure_after_the_moves_takes_them_back(folder):
    with pytest.raises(KeyboardInterrupt), outputs() as files:
        draft_all(files, folder)
        with files.publishing():
            assert (folder / "map.qml").read_text() == "new"
            raise KeyboardInterrupt
    assert contents(folder) == EARLIER


def test_a_folder_in_the_place_of_a_sidecar_is_not_deleted(folder):
    with pytest.raises(LandlearnError, match="is not a file"), outputs() as files:
        draft_all(files, folder)
        (folder / "report.html.ovr").mkdir()
    assert contents(folder) == EARLIER | {"report.html.ovr": False}


def test_an_input_is_not_deleted_as_a_stale_sidecar(folder):
    refusal = pytest.raises(LandlearnError, match=r"map\.tif\.ovr, which is also an input")
    with refusal, outputs([folder / "map.tif.ovr"]) as files:
        files.reserve([folder / "map.tif"])


@on_windows
@pytest.mark.parametrize("name", EARLIER)
def test_a_file_opened_during_the_run_keeps_all_as_they_were(folder, name):
    refusal = pytest.raises(LandlearnError, match=f"{name} cannot be written: it is open")
    with (folder / name).open(), refusal, outputs() as files:
        draft_all(files, folder)
    assert contents(folder) == EARLIER


@on_windows
def test_an_open_file_is_refused_before_the_work_unless_it_will_be_closed(folder):
    with outputs() as files, (folder / "map.tif").open():
        with pytest.raises(LandlearnError, match="it is open"):
            files.reserve([folder / "map.tif"])
        files.allow_open([folder / "map.tif"])
        files.reserve([folder / "map.tif"])
        draft_all(files, folder)
    assert contents(folder) == dict.fromkeys(["map.tif", "map.qml", "model", "report.html"], "new")
