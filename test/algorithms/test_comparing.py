import pytest
from qgis.core import QgsProcessingException

from landlearn.core import load_model, read_table


@pytest.mark.parametrize("classifiers", ["knn;cart", "knn, cart", ["knn", "cart"]])
def test_several_values_may_be_listed_or_repeated(run, stripes, tmp_path, classifiers):
    done = run(
        "compareclassifiers",
        SAMPLES=stripes.samples,
        CLASSIFIERS=classifiers,
        FEATURE_SETS=["a=blue,green", "b=nir"],
        HYPERPARAMETERS=["k=1", "alpha=0"],
        CHOOSE_BY="cos",
        OUTPUT=tmp_path / "table.gpkg",
        MODEL=tmp_path / "winner",
    )
    columns = read_table(done["OUTPUT"]).columns
    assert columns["classifier"].tolist() == ["knn", "cart"] * 3
    assert columns["n_features"].tolist() == [2, 2, 1, 1, 4, 4]
    assert columns["winner"].tolist() == [0, 0, 1, 0, 0, 0]
    assert (done["SELECTED"], done["CV_ACCURACY"]) == ("nir", 1)
    assert load_model(done["MODEL"]).settings["hyperparameters"] == {"k": 1}


def test_the_one_bad_choice_among_several_is_named(run, stripes):
    with pytest.raises(QgsProcessingException, match="'forest' is not an option"):
        run("compareclassifiers", SAMPLES=stripes.samples, CLASSIFIERS="knn,forest")


def test_the_importance_table_is_ranked(run, stripes, tmp_path):
    done = run(
        "explainmodel", MODEL=stripes.model, SAMPLES=stripes.samples, OUTPUT=tmp_path / "i.csv"
    )
    table = read_table(done["OUTPUT"])
    assert sorted(table.columns["feature"]) == ["blue", "green", "nir", "red"]
    assert table.numbers("importance").tolist() == sorted(table.numbers("importance"))[::-1]
    assert {"i_crop", "i_forest", "i_water"} < set(table.columns)
