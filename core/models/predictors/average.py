"""The mean of several estimators' probabilities or values."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint
from .stage import Columns, Stage, require

_MOST_MEMBERS = 16


@dataclass(frozen=True, eq=False)
class Average(Stage):
    """The mean of the `members`, which take the same inputs. A forest's spread is left out."""

    kind: ClassVar[str] = "average"
    batch: ClassVar[int] = 1 << 17  # forests need many rows, and every input is held as float32

    members: tuple[Stage, ...]

    def __post_init__(self) -> None:
        members = self.members
        require(isinstance(members, tuple) and 0 < len(members) <= _MOST_MEMBERS, "a few members")
        are_plain = all(isinstance(m, Stage) and not isinstance(m, Average) for m in members)
        require(are_plain, "members that are single estimators")
        require(len({m.n_inputs for m in members}) == 1, "members with the same inputs")
        widths = {m.n_outputs for m in members}
        require(len(widths) == 1 or widths == {1, 2}, "members with the same outputs")

    @property
    def n_inputs(self) -> int:
        return self.members[0].n_inputs

    @property
    def n_outputs(self) -> int:
        return min(member.n_outputs for member in self.members)

    def apply(self, columns: Columns) -> Array:
        mean = np.zeros((self.n_outputs, len(columns[0])), np.float32)
        for member in self.members:
            checkpoint()
            mean += member.apply(columns)[: len(mean)] / np.float32(len(self.members))
        return mean
