"""The core's messages in the words of the toolbox.

The core names Python's arguments and functions in backticks, such as `class_field`,
`missing='impute'` and `design_sample()`. They become CLASS_FIELD, MISSING=impute and
'Design sample'. Other text in backticks, and all in single quotes, is the user's own, and stays.
"""

import re
from functools import cache

from qgis.core import QgsProcessingAlgorithm

_QUOTED = r"(?<!\w)'.*?'(?!\w)"
_MENTION = re.compile(rf"{_QUOTED}|`([a-z_]+)(?:(\(\))|=([^`]+))?`")
# Arguments that are not their parameter's id in lower case. The first that the algorithm has wins.
_IDS = {"class_map": ("MAP",), "estimator": ("CLASSIFIER", "REGRESSOR"), "selector": ("METHOD",)}


def translated(message: str, algorithm: QgsProcessingAlgorithm) -> str:
    """The message with parameter ids and algorithm titles."""

    def translate(mention: re.Match[str]) -> str:
        name, is_function, value = mention.groups()
        if name is None:
            return mention[0]
        ids, titles = _toolbox()
        if is_function:
            title = titles.get(name.replace("_", ""))
            return f"'{title}'" if title else mention[0]
        choices = _IDS.get(name, (name.upper(),))
        chosen = next(filter(algorithm.parameterDefinition, choices), choices[0])
        if chosen not in ids:
            return mention[0]
        value = {"True": "true", "False": "false"}.get(value, value)
        return f"{chosen}={value.strip("'")}" if value else chosen

    return _MENTION.sub(translate, message)


@cache
def _toolbox() -> tuple[set[str], dict[str, str]]:
    """The ids of all the algorithms' parameters, and each algorithm's title by its id."""
    from .. import ALGORITHMS

    algorithms = [kind() for kind in ALGORITHMS]
    ids = {definition.name() for algorithm in algorithms for definition in algorithm.declare()}
    return ids, {algorithm.name(): algorithm.title for algorithm in algorithms}
