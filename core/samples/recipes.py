"""The field in which a sample table says how its features were made."""

import numpy as np

from ..features.recipe import FeatureRecipe
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.fields import SOURCE_PREFIX
from .table import Table

RECIPE = f"{SOURCE_PREFIX}recipe"
# The text stands in enough rows for any part of the table to have it, but not in all of a long one.
_MOST_BYTES = 2 << 20
_FEWEST_ROWS = 200


def recipe_column(recipe: FeatureRecipe, classes: Array) -> dict[str, Array]:
    """The column that holds a recipe, if there is one."""
    if not recipe:
        return {}
    text, column = recipe.to_text(), np.full(len(classes), None)
    rows = np.random.default_rng(0).permutation(len(classes))
    column[rows[: max(_FEWEST_ROWS, _MOST_BYTES // len(text))]] = text
    column[np.unique(classes, return_index=True)[1]] = text
    return {RECIPE: column}


def read_recipe(table: Table) -> FeatureRecipe:
    """The table's recipe. Tables that were merged must have made their features alike."""
    cells = table.columns[field].tolist() if (field := table.find(RECIPE)) else []
    texts = sorted({cell for cell in cells if isinstance(cell, str) and cell.strip()})
    try:
        recipes = [FeatureRecipe.from_text(text) for text in texts]
    except ValueError as error:
        raise LandlearnError(
            f"The field {RECIPE} of '{table.name}' is damaged or cut short, as in a shapefile. "
            "Sample again, into a GeoPackage."
        ) from error
    if any(not recipe.is_like(recipes[0]) for recipe in recipes):
        raise LandlearnError(
            f"The rows of '{table.name}' were sampled with different scene settings or derived "
            f"features (see the field {RECIPE}). Sample all parts with the same settings."
        )
    return recipes[0] if recipes else FeatureRecipe()
