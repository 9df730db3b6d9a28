"""landlearn:splitsamples"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class SplitSamples(Algorithm):
    """Divides samples into a training part and a test part, keeping each group whole.

    Points that lie in clumps are kept together too. Every class is divided as near to the share as
    its groups allow. A class with a single group, and rows without a label, go to the training
    part.

    Give the test part to a training algorithm as its test samples.
    """

    title = "Split samples"
    folder = Group.SAMPLES
    keywords = "train test split, holdout, stratified, partition"

    @override
    def declare(self) -> list[Any]:
        return [
            shared.samples(),
            optional(shared.class_field("SAMPLES", "class")),
            declare.number(
                "TEST_SHARE", "Test share", "The fraction of each class to set aside.", 0.3, 0, 1
            ),
            *advanced(shared.group_field("SAMPLES"), *shared.fold_grouping(), shared.seed()),
            declare.vector_output("OUTPUT_TRAIN", "Training samples", "The rows to train on."),
            declare.vector_output("OUTPUT_TEST", "Test samples", "The rows set aside."),
        ]

    @override
    def work(self, run: Run) -> Results:
        table = run.required_table("SAMPLES", with_geometry=steps.needs_positions(run))
        parts = core.split_samples(
            table,
            job=run.job.part(0, 0.2),
            **run.options("CLASS_FIELD", "GROUP_FIELD", "TEST_SHARE"),
            **run.options("VALIDATION", "BLOCK_SIZE", "SEED"),
        )
        for name, rows in zip(("OUTPUT_TRAIN", "OUTPUT_TEST"), parts, strict=True):
            run.write(name, run.input_features("SAMPLES", table, rows=rows))
        return {}
