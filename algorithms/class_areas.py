"""landlearn:classareas"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis

from .. import core
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class ClassAreas(Algorithm):
    """Gives the hectares and the share of each class, for the whole map or by zone.

    Hectares are true areas on the ellipsoid, in any CRS. A zone has the pixels whose centres it
    covers. Zones may overlap, and what is unmapped or off the map is given beside the classes.

    These are pixel counts, with every error of the map in them. For areas that can be defended, use
    'Design sample' and 'Assess accuracy'.
    """

    title = "Class areas"
    folder = Group.ACCURACY
    keywords = "hectares, zonal histogram, tabulate area, statistics, districts, unique values"

    @override
    def declare(self) -> list[Any]:
        zones = declare.features(
            "ZONES",
            "Zones",
            "Polygons in any CRS, such as districts. Without them the whole map is measured.",
            Qgis.ProcessingSourceType.VectorPolygon,
        )
        field = declare.field(
            "ZONE_FIELD",
            "Zone name field",
            "Polygons with the same value are one zone. Without a field, each polygon is a zone "
            "named by its feature id.",
            "ZONES",
        )
        return [
            declare.raster("MAP", "Class map", "One band of class codes."),
            optional(zones),
            optional(field),
            *advanced(shared.threads()),
            declare.vector_output(
                "OUTPUT",
                "Class areas",
                "A row for each class in each zone. The field share is of the zone's mapped area, "
                "and zone_share of all its zone_ha, which include nodata_ha and outside_ha.",
            ),
            shared.report(),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.class_areas(
            run.raster("MAP"),
            run.table("ZONES"),
            job=run.job.part(0, 0.9),
            **run.options("ZONE_FIELD"),
        )
        steps.report(run, result)
        run.write("OUTPUT", result.table())
        return {}
