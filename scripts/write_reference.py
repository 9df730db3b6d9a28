"""Print docs/algorithms.md, which is made from the algorithms' own help. Run by `make docs`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from qgis.core import Qgis, QgsApplication

from landlearn.algorithms import ALGORITHMS

_INTRODUCTION = """# Algorithms

This page is made from the help in the dialogs, by `make docs`. On the command line, repeat a key to
give several layers:

    qgis_process run landlearn:predict -- MODEL=m.landlearn RASTERS=a.tif RASTERS=b.tif OUTPUT=c.tif

Accuracies are fractions. Parameters marked † are under *Advanced* in the dialog.
"""


def reference() -> str:
    """The whole page."""
    algorithms = [kind().create() for kind in ALGORITHMS]
    index = [f"| [`{a.name()}`](#{a.name()}) | {a.shortDescription()} |" for a in algorithms]
    sections = [line for algorithm in algorithms for line in _section(algorithm)]
    return "\n".join([_INTRODUCTION, "| Id | Purpose |", "|---|---|", *index, *sections, ""])


def _section(algorithm: Any) -> Iterator[str]:
    yield f"\n## {algorithm.name()}\n\n**{algorithm.displayName()}.** " + _plain(
        algorithm.shortHelpString().replace("\n", "\n\n")
    )
    yield "\n| Parameter | Default | Meaning |\n|---|---|---|"
    for parameter in algorithm.parameterDefinitions():
        mark = " †" if parameter.flags() & Qgis.ProcessingParameterFlag.Advanced else ""
        meaning = _plain(parameter.help())
        if parameter.type() == "enum":
            meaning += " Options: " + ", ".join(f"`{name}`" for name in parameter.options()) + "."
        lead = "Output. " if parameter.isDestination() else ""
        yield f"| `{parameter.name()}`{mark} | {_default(parameter)} | {lead}{meaning} |"
    results = [
        f"`{output.name()}` ({output.description()})"
        for output in algorithm.outputDefinitions()
        if not algorithm.parameterDefinition(output.name())
    ]
    if results:
        yield f"\nOther results: {', '.join(results)}."


def _default(parameter: Any) -> str:
    value = parameter.defaultValue()
    if value is None or parameter.isDestination():
        return "" if parameter.flags() & Qgis.ProcessingParameterFlag.Optional else "required"
    if isinstance(value, bool):
        return f"`{value}`".lower()
    text = ",".join(value) if isinstance(value, list) else str(value).replace(";", "; ")
    return f"`{text}`"


def _plain(text: str) -> str:
    return text.replace("*", r"\*").replace("|", r"\|").replace("<", "&lt;")


if __name__ == "__main__":
    application = QgsApplication([], False)
    print(reference(), end="")
