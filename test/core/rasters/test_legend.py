import numpy as np
import pytest

from builders import Log
from landlearn.core import LandlearnError, Legend
from landlearn.core.rasters.legend import ClassStyle, encode_labels
from landlearn.core.samples.table import column_of


def encode(labels, **options):
    log = Log()
    index, legend = encode_labels(column_of(labels), "the field", log.job(), **options)
    return index.tolist(), legend, str(log)


@pytest.mark.parametrize(
    "labels", [[300, 0, -1, 20], [300.0, 0.0, -1.0, 20.0], ["300", " 0", "-1.0", "020"]]
)
def test_whole_numbers_are_the_codes_however_they_are_stored(labels):
    index, legend, _ = encode(labels)
    assert (index, legend.codes, legend.is_text) == ([3, 1, 0, 2], [-1, 0, 20, 300], False)


def test_text_is_trimmed_merged_across_case_and_numbered_in_sorted_order():
    decomposed = "fore\N{COMBINING CIRCUMFLEX ACCENT}t"
    index, legend, log = encode(["水", "Forest", "forest ", "Forest", "forêt", decomposed, "crop"])
    assert legend.names == ["crop", "Forest", "forêt", "水"]
    assert legend.codes == [1, 2, 3, 4]
    assert index == [3, 1, 1, 1, 2, 2, 0]
    assert "Merged the labels 'Forest', 'forest ' as 'Forest'" in log


def test_empty_labels_are_skipped_and_counted():
    index, _, log = encode(["a", None, "  ", "NA", "b"])
    assert index == [0, -1, -1, -1, 1]
    assert "Skipped 3" in log
    assert encode([1.0, np.nan, np.nan, 2.0])[0] == [0, -1, -1, 1]


def test_ignored_classes_are_found_by_code_or_name_and_a_stray_one_is_reported():
    class_styles = {2: ClassStyle("Cloud, thin", "#FFFFFF"), 5: ClassStyle("Wood", "#00AA00")}
    index, legend, log = encode([0, 2, 5, 7], ignore="0; cloud, thin; 9", class_styles=class_styles)
    assert index == [-1, -1, 0, 1]
    assert legend.classes[0] == (5, "Wood", "#00aa00")
    assert "lists '9'" in log


def test_ignoring_the_only_text_label_leaves_numeric_codes():
    assert encode(["10", "unknown", "20"], ignore="unknown")[1].codes == [10, 20]


def test_every_class_has_its_own_colour_up_to_the_limit():
    legend = encode(list(range(255)))[1]
    assert len({entry.colour for entry in legend.classes}) == 255
    assert Legend.from_json(legend.to_json()) == legend
    with pytest.raises(LandlearnError, match="256 different labels"):
        encode(list(range(256)))
