"""The toolbox's public interface, and what loading it costs."""

import subprocess
import sys
from pathlib import Path

import pytest
from qgis.PyQt.QtSvg import QSvgRenderer

from landlearn.algorithms import ALGORITHMS
from landlearn.provider.packages import advice

RASTERS = "RASTERS GRID EXCLUDE_BANDS DETECT_FILL"
TABLE = (
    "SAMPLES CLASS_FIELD FEATURES GROUP_FIELD TEST_SAMPLES FOLDS BLOCK_SIZE VALIDATION MISSING "
    "IGNORE_CLASSES SEED THREADS"
)
SCENES = "SCENES START END CLOUD_MASKS"
MADE = "BANDS STATISTICS PERIOD CLOUD_BUFFER DERIVE BAND_ROLES"
TRAINED = "MODEL REPORT CV_ACCURACY TEST_ACCURACY"
# The inputs, those of them that a user has to give, and the results.
INTERFACE = {
    "classifyimage": (
        f"{RASTERS} {SCENES} {MADE} TRAINING CLASS_FIELD CLASSIFIER SMOOTHING SEED THREADS",
        "TRAINING CLASS_FIELD",
        "OUTPUT PROBABILITY MODEL REPORT CV_ACCURACY",
    ),
    "samplerasters": (
        f"{RASTERS} TRAINING CLASS_FIELD GROUP_FIELD KEEP_FIELDS LABEL_RASTER IGNORE_CLASSES "
        f"{SCENES} {MADE} MAX_PER_CLASS SEED THREADS",
        "",
        "OUTPUT",
    ),
    "trainrandomforest": (f"{TABLE} TREES MTRY MIN_LEAF TUNE", "SAMPLES", f"{TRAINED} OOB_ERROR"),
    "trainsvm": (f"{TABLE} KERNEL COST GAMMA", "SAMPLES", TRAINED),
    "selectfeatures": (
        f"{TABLE} METHOD CLASSIFIER SIZES REPEATS",
        "SAMPLES",
        f"{TRAINED} OUTPUT SELECTED",
    ),
    "predict": (
        f"MODEL {RASTERS} {SCENES} MASK EXTENT BAND_MATCHING RENAME SCHEDULER SMOOTHING THREADS",
        "MODEL",
        "OUTPUT PROBABILITY UNCERTAINTY REPORT",
    ),
    "trainclassifier": (
        f"{TABLE} CLASSIFIER HYPERPARAMETERS TUNE REDUCTION COMPONENTS",
        "SAMPLES",
        TRAINED,
    ),
    "trainregressor": (
        "SAMPLES TARGET_FIELD FEATURES GROUP_FIELD TEST_SAMPLES FOLDS BLOCK_SIZE VALIDATION "
        "MISSING REGRESSOR HYPERPARAMETERS TUNE SEED THREADS",
        "SAMPLES TARGET_FIELD",
        "MODEL REPORT CV_RMSE CV_R2",
    ),
    "compareclassifiers": (
        f"{TABLE} CLASSIFIERS METHODS REDUCTIONS FEATURE_SETS",
        "SAMPLES",
        f"{TRAINED} OUTPUT",
    ),
    "explainmodel": ("MODEL SAMPLES SEED THREADS", "MODEL SAMPLES", "OUTPUT SHAP REPORT"),
    "detectchange": (
        "BEFORE AFTER FORBIDDEN MIN_AREA MAX_TRANSITIONS THREADS",
        "BEFORE AFTER",
        "OUTPUT CHANGED MATRIX REPORT CHANGED_HA COMPARED_HA UNMAPPED_HA",
    ),
    "smoothmap": ("PROBABILITY MAP RASTERS RADIUS MIN_AREA THREADS", "", "OUTPUT"),
    "splitsamples": (
        "SAMPLES CLASS_FIELD GROUP_FIELD TEST_SHARE SEED",
        "SAMPLES",
        "OUTPUT_TRAIN OUTPUT_TEST",
    ),
    "composite": (
        "SCENES START END CLOUD_BUFFER CLOUD_MASKS BANDS STATISTICS PERIOD TARGET_DAY FILL_GAPS "
        "GRID EXTENT MASK SCHEDULER THREADS",
        "SCENES",
        "OUTPUT COUNT REPORT",
    ),
    "derivefeatures": (f"{RASTERS} DERIVE BAND_ROLES THREADS", "RASTERS DERIVE", "OUTPUT"),
    "clusterimage": (
        f"{RASTERS} SCENES CLUSTERS DERIVE MASK EXTENT SEED THREADS",
        "",
        "OUTPUT MODEL REPORT",
    ),
    "reducedimensions": (
        f"{RASTERS} METHOD COMPONENTS TRAINING CLASS_FIELD LABEL_RASTER SEED THREADS",
        "RASTERS",
        "OUTPUT REPORT",
    ),
    "objectfeatures": (
        f"SEGMENTS ZONES {RASTERS} STATISTICS RED GREEN NIR SHAPE TEXTURE CONTEXT MODEL TRAINING "
        "CLASS_FIELD THREADS",
        "RASTERS",
        "OUTPUT",
    ),
    "classareas": ("MAP ZONES ZONE_FIELD THREADS", "MAP", "OUTPUT REPORT"),
    "mergeclasses": (
        "MAP PROBABILITY RULES CORRECTIONS CLASS_FIELD THREADS",
        "",
        "OUTPUT OUTPUT_PROBABILITY",
    ),
    "predictfeatures": ("MODEL INPUT THREADS", "MODEL INPUT", "OUTPUT"),
    "applicability": (
        f"MODEL SAMPLES {RASTERS} {SCENES} MASK EXTENT BAND_MATCHING RENAME FOLDS SEED THREADS",
        "MODEL SAMPLES",
        "OUTPUT DISSIMILARITY THRESHOLD INSIDE_SHARE",
    ),
    "suggestsamples": ("PROBABILITY COUNT MIN_DISTANCE SEED THREADS", "PROBABILITY", "OUTPUT"),
    "designsample": (
        "MAP TARGET_SE EXPECTED_USERS ALLOCATION SEED THREADS",
        "MAP",
        "OUTPUT SAMPLE_SIZE",
    ),
    "matchradiometry": (
        f"{RASTERS} REFERENCE BAND_MATCHING RENAME MIN_CORRELATION SEED THREADS",
        "RASTERS REFERENCE",
        "OUTPUT REPORT UNCHANGED_SHARE CORRELATION",
    ),
    "assessaccuracy": (
        "MAP REFERENCE CLASS_FIELD REFERENCE_RASTER DESIGN STRATA THREADS",
        "MAP",
        "OUTPUT MATRIX DISAGREEMENT REPORT OVERALL_ACCURACY OVERALL_CI",
    ),
    "exploresamples": (TABLE, "SAMPLES", "REPORT"),
    "segment": (f"{RASTERS} METHOD SIZE MIN_SIZE THREADS", "RASTERS", "OUTPUT POLYGONS"),
}
DEFAULTS = {
    "BAND_MATCHING": "name",
    "CLASSIFIER": "random_forest",
    "COST": None,
    "FOLDS": 5,
    "GAMMA": None,
    "KERNEL": "rbf",
    "MAX_PER_CLASS": 5000,
    "MISSING": "skip",
    "MTRY": 0,
    "REPEATS": 0,
    "SEED": 0,
    "THREADS": 0,
    "TREES": 500,
    "VALIDATION": "groups",
}


@pytest.fixture(params=INTERFACE)
def algorithm(qgis, request):
    return qgis.processingRegistry().algorithmById(f"landlearn:{request.param}")


def test_every_algorithm_is_listed_here():
    assert {algorithm().name() for algorithm in ALGORITHMS} == set(INTERFACE)


def test_parameters_and_results_keep_their_names(algorithm):
    inputs, required, results = (set(names.split()) for names in INTERFACE[algorithm.name()])
    declared = [each for each in algorithm.parameterDefinitions() if not each.isDestination()]
    assert inputs <= {each.name() for each in declared}
    assert required == {each.name() for each in declared if not each.checkValueIsAcceptable(None)}
    assert results <= {each.name() for each in algorithm.outputDefinitions()}


def test_defaults_are_the_same_everywhere(algorithm):
    defaults = {each.name(): each.defaultValue() for each in algorithm.parameterDefinitions()}
    for name in defaults.keys() & DEFAULTS.keys():
        assert defaults[name] == DEFAULTS[name], name
    if defaults.keys() >= {"SAMPLES", "CLASS_FIELD", "GROUP_FIELD"} and "MODEL" not in defaults:
        assert defaults["CLASS_FIELD"] == "class"


def test_everything_has_help_and_an_icon(algorithm):
    assert algorithm.shortHelpString().startswith(algorithm.shortDescription())
    assert len(algorithm.shortDescription()) > 20
    for parameter in algorithm.parameterDefinitions():
        assert parameter.description() and parameter.help().endswith("."), parameter.name()
        assert parameter.type() != "enum" or parameter.usesStaticStrings()
    for owner in (algorithm, algorithm.provider()):
        assert QSvgRenderer(owner.svgIconPath()).isValid()
        assert not owner.icon().isNull()


def test_loading_the_provider_imports_no_numerical_library():
    script = """
import sys, qgis.core, landlearn
before = set(sys.modules)
plugin = landlearn.classFactory(None)
plugin.initProcessing()
assert qgis.core.QgsApplication.processingRegistry().algorithmById("landlearn:predict")
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
plugin.unload()
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) - sys.stdlib_module_names <= {"landlearn", "qgis"}


@pytest.mark.parametrize(
    ("platform", "words"),
    [("win32", "OSGeo4W Shell"), ("darwin", "In Terminal"), ("linux", "python3-sklearn")],
)
def test_advice_suits_the_platform_and_keeps_numpy(tmp_path, platform, words):
    text = advice("sklearn.tree", platform, str(tmp_path))
    assert words in text
    assert "pip install --user scikit-learn numpy==" in text


@pytest.mark.parametrize("is_managed", [True, False])
def test_advice_gets_past_pep_668_only_where_it_applies(tmp_path, is_managed):
    library = tmp_path / "lib" / "python{}.{}".format(*sys.version_info)
    library.mkdir(parents=True)
    if is_managed:
        (library / "EXTERNALLY-MANAGED").touch()
    text = advice("xgboost", "linux", str(tmp_path))
    assert f"{tmp_path}/bin/python3 -m pip install --user xgboost numpy==" in text
    assert ("--break-system-packages" in text) == is_managed


def test_advice_suits_conda_and_covers_only_our_packages(tmp_path):
    Path(tmp_path, "conda-meta").mkdir()
    assert "conda install" in advice("joblib", "linux", str(tmp_path))
    assert advice("a_typo") is None
