import colorsys
from itertools import combinations

import numpy as np
import pytest

from landlearn.core import Job, Legend
from landlearn.core.rasters.legend import ClassStyle, encode_labels

CROPS = ["corn", "wheat", "soybean", "barley", "oats", "cotton", "sunflower", "rice"]
COMMON = ["water", "forest", "cropland", "grassland", "urban", "bare soil", "wetland", "shrubs"]
# Viénot, Brettel and Mollon (1999), which is not the simulation that chooses the colours.
VISIONS = [
    np.eye(3),
    [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
]
SYNONYMS = {
    "water": "WATER; water_body; WaterBodies; Água; eaux; cours d'eau; Gewässer; acqua; Вода; "
    "水体; 水域; badan air; المياه; rivers; 3 - Open Water; cuerpos de agua",
    "forest": "Forests; forêt; FORET; Wälder; Mischwald; bosques; floresta; bosco; bos; Лес; 森林; "
    "林地; hutan; الغابات; urban trees; wetland forest; bosque urbano; hutan rawa; forest2; "
    "forest with grass; Tree cover",
    "coniferous forest": "Nadelwald; forêt de conifères; Evergreen Forest; хвойный лес; 針葉樹林",
    "cropland": "crops; Ackerland; cultivos; Пашня; 耕地; 水田; sawah; non-irrigated arable land",
    "urban": "Built-up; Siedlung; zona urbana; bâti; застройка; 建设用地; 市街地; permukiman",
    "bare soil": "bare field; suelo desnudo; sol nu; solo exposto; 裸地; Barren Land",
    "wetland": "marsh; Woody Wetlands; zones humides; Болото; 湿地; humedales",
    "grass": "Pasture/Hay; Grünland; prairies; 草地; water meadow",
    "road": "forest road; Straßen; 道路",
    "non-forest": "NonForest; nonforest; no bosque; Nichtwald; não floresta; 非森林; not water",
    "unheard of": "season; marble; solar; treeless; Kansas; price; 7",
}


def colours(names):
    legend = encode_labels(np.array(names, object), "labels", Job())[1]
    return {own.name: own.colour for own in legend.classes}


def colour(name):
    return next(iter(colours([name]).values()))


def rgb(colour):
    return np.array(list(bytes.fromhex(colour[1:]))) / 255


def hue(colour):
    return 360 * colorsys.rgb_to_hsv(*rgb(colour))[0]


def lab(colour, vision):
    values = rgb(colour)
    linear = np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    to_xyz = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    xyz = to_xyz @ (vision @ linear).clip(0, 1) / [0.9505, 1, 1.089]
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def least_distance(colours):
    return min(
        np.linalg.norm(lab(one, vision) - lab(other, vision))
        for one, other in combinations(colours, 2)
        for vision in VISIONS
    )


def test_common_covers_have_their_conventional_hues():
    found = colours(COMMON)
    hues = {"water": 212, "forest": 135, "cropland": 48, "grassland": 90, "urban": 357}
    assert {name: hue(found[name]) for name in hues} == pytest.approx(hues, abs=15)


@pytest.mark.parametrize("meaning", SYNONYMS)
def test_names_of_one_meaning_have_one_colour(meaning):
    names = SYNONYMS[meaning].split("; ")
    assert [name for name in names if colour(name) != colour(meaning)] == []


def test_each_meaning_has_its_own_colour():
    assert len({colour(meaning) for meaning in SYNONYMS}) == len(SYNONYMS)


@pytest.mark.parametrize(
    ("names", "low", "high"),
    [(["forest", "old forest", "young forest"], 85, 175), (CROPS, 20, 75)],
)
def test_related_classes_are_distinct_shades(names, low, high):
    found = colours(names).values()
    assert all(low < hue(own) < high for own in found)
    assert least_distance(found) > 12


@pytest.mark.parametrize(
    ("names", "least"),
    [
        (list("abcdefgh"), 18),
        (list(range(1, 17)), 12),
        (COMMON, 10),
        ([*COMMON, *"abcd"], 10),
        (["water", "forest", *"abcd"], 18),
    ],
)
def test_colour_blind_readers_can_tell_the_classes_apart(names, least):
    assert least_distance(colours(names).values()) > least


@pytest.mark.parametrize("stem", ["", "forest ", "cloud "])
def test_no_two_classes_share_a_colour(stem):
    assert len(set(colours([f"{stem}{number}" for number in range(255)]).values())) == 255


def test_numbered_classes_take_the_colours_of_their_names_in_any_order():
    names = [*COMMON, *CROPS, "a", "b"]
    for order in names, names[::-1]:
        styles = {code: ClassStyle(name, "") for code, name in enumerate(order)}
        legend = Legend.from_codes(styles, styles)
        assert {own.name: own.colour for own in legend.classes} == colours(names)


def test_a_style_wins_and_other_classes_avoid_its_colours():
    styles = {1: ClassStyle("water", colour("forest")), 2: ClassStyle("forest", "")}
    water, forest = Legend.from_codes([1, 2], styles).classes
    assert water.colour == colour("forest")
    assert least_distance([water.colour, forest.colour]) > 15 and 85 < hue(forest.colour) < 175


def test_a_saved_legend_keeps_its_colours():
    text = '{"classes": [[1, "forest", "#1f78b4"], [2, "water", "#1b7837"]], "is_text": true}'
    assert Legend.from_json(text).to_json() == text
