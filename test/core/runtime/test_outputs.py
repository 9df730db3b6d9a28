"""Files appear whole or not at all."""

import os

import pytest

from landlearn.core import LandlearnError
from landlearn.core.runtime.outputs import outputs, writing


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


def test_files_appear_together_when_the_outermost_block_ends(tmp_path):
    with outputs():
        for name in ("a.txt", "new/b.txt"):
            with writing(tmp_path / name) as draft:
                draft.write_text(name)
        assert not (tmp_path / "a.txt").exists()
    assert contents(tmp_path) == {"a.txt": "a.txt", "new": None, "new/b.txt": "new/b.txt"}


def test_a_failure_keeps_the_earlier_file_and_leaves_no_folder(tmp_path):
    (tmp_path / "map.tif").write_text("old")
    with pytest.raises(KeyboardInterrupt), outputs() as files:
        files.draft(tmp_path / "map.tif").write_text("new")
        files.draft(tmp_path / "new" / "deeper" / "model").write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"map.tif": "old"}


def test_reserving_leaves_nothing_for_a_killed_run_to_strand(tmp_path):
    with outputs() as files:
        files.reserve([tmp_path / "map.tif", None])
        assert contents(tmp_path) == {}


def test_new_sidecars_move_with_the_file_and_stale_ones_go(tmp_path):
    for name in ("map.tif", "map.tif.aux.xml", "map.tif.ovr", "map.qml", "map.txt"):
        (tmp_path / name).write_text("old")
    with writing(tmp_path / "map.tif") as draft:
        draft.write_text("new")
        draft.with_suffix(".qml").write_text("new")
    assert contents(tmp_path) == {"map.tif": "new", "map.qml": "new", "map.txt": "old"}


@pytest.mark.parametrize("is_known_first", [True, False])
def test_an_input_is_never_replaced_under_any_spelling(tmp_path, is_known_first):
    image = tmp_path / "image.tif"
    image.write_text("input")
    link = tmp_path / "link.tif"
    # Windows lets only some users make symbolic links.
    (link.hardlink_to if os.name == "nt" else link.symlink_to)(image)
    refusal = pytest.raises(LandlearnError, match=r"(image|link)\.tif is also an input")
    with refusal, outputs([image] if is_known_first else []) as files:
        files.reserve([tmp_path / "link.tif"])
        files.protect([image])
    assert contents(tmp_path) == {"image.tif": "input", "link.tif": "input"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.tif", "sub/../a.tif"], "Two outputs are set to"),
        (["."], "is not a file"),
        (["file/a.tif"], r"a\.tif cannot be written"),
        (["a" * 300], "cannot be written"),
        (["new/" + "a" * 300], "cannot be written"),
        (["/vsimem/a.tif"], "is not on a disk"),
    ],
)
def test_a_bad_destination_is_refused_before_the_work(tmp_path, names, message):
    (tmp_path / "file").write_text("")
    with pytest.raises(LandlearnError, match=message), outputs() as files:
        files.reserve([name if name[0] == "/" else tmp_path / name for name in names])
    assert contents(tmp_path) == {"file": ""}


def test_a_full_disk_is_explained(tmp_path):
    refusal = pytest.raises(LandlearnError, match=r"report\.html cannot be written: No space left")
    with refusal, writing(tmp_path / "report.html") as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert contents(tmp_path) == {}
