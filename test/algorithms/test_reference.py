import runpy

from builders import ROOT


def test_the_algorithm_reference_is_current():
    reference = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]
    page = (ROOT / "docs" / "algorithms.md").read_text(encoding="utf-8")
    assert page == reference(), "run `make docs`"
