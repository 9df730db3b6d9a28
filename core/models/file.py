"""The model file: a zip of JSON and NumPy arrays, with nothing in it that can run."""

from __future__ import annotations

import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from ..features.recipe import FeatureRecipe
from ..rasters.legend import Legend
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.limits import MAX_MODEL_BYTES, MAX_MODEL_HEADER_BYTES
from ..runtime.options import MODEL_EXTENSION
from ..runtime.outputs import PathLike, outputs, writing
from ..samples.targets import as_target_type
from .model import Model, field_values
from .predictors.average import Average
from .predictors.boosted import Boosted
from .predictors.centres import Centres
from .predictors.forest import ForestVotes
from .predictors.gaussians import Gaussians
from .predictors.kernels import KernelMap, SupportVectors
from .predictors.linear import Linear, Standardise
from .predictors.neighbours import Neighbours
from .predictors.one_hot import OneHot
from .predictors.perceptron import Perceptron
from .predictors.stage import Stage, require
from .predictors.tree_values import ForestMean, SingleTree
from .signatures import Signatures
from .smoothing import Smoothing

FORMAT_VERSION = 3
STAGES: dict[str, type[Stage]] = {
    stage.kind: stage
    for stage in (
        *(OneHot, Standardise, Linear, KernelMap, SupportVectors, Gaussians, Neighbours),
        *(ForestVotes, ForestMean, SingleTree, Boosted, Perceptron, Average, Centres),
    )
}

# The format version that brought each optional field of a model. An empty one is left out, and the
# file takes the lowest version that has the others, so that earlier releases open what they can.
_OPTIONAL = {"categories": 2, "signatures": 3, "row_hashes": 3, "row_groups": 3, "recipe": 3}
_OPTIONAL |= {"smoothing": 3}
_PARTS = {"signatures": Signatures, "smoothing": Smoothing}
_LATER_STAGES = {Perceptron.kind: 3, Average.kind: 3, Centres.kind: 3}
_HEADER = "model.json"
_MOST_STAGES = 16
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, SyntaxError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)

type ModelLike = Model | PathLike


def save_model(model: Model, path: PathLike, job: Job | None = None) -> None:
    """Write a model file, whole or not at all.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> core.save_model(core.train(table, "naive_bayes").model, "model.landlearn")
    """
    if not isinstance(model, Model):
        raise LandlearnError(
            "Only a model can be saved. Give that of the result or of the estimator."
        )
    arrays: dict[str, Array] = {}

    def scalars(part: Any, folder: str) -> dict[str, Any]:
        values = field_values(part)
        for name in [name for name, value in values.items() if isinstance(value, np.ndarray)]:
            arrays[f"{folder}/{name}.npy"] = values.pop(name)
        return values

    def described(stage: Stage, folder: str) -> dict[str, Any]:
        values = {"kind": stage.kind, **scalars(stage, folder)}
        if isinstance(stage, Average):
            members = enumerate(stage.members)
            values["members"] = [described(m, f"{folder}/member{index}") for index, m in members]
        return values

    own = scalars(model, "model")
    del own["target_type"]  # the format has a legend for it, which is empty for a numeric target
    own["recipe"] = model.recipe.to_json()
    used = [name for name in _OPTIONAL if name not in own or own[name]]
    own = {name: value for name, value in own.items() if name in used or name not in _OPTIONAL}
    own |= {name: scalars(own[name], name) for name in _PARTS if name in own}
    header = {
        "format": MODEL_EXTENSION,
        "version": max(
            [_OPTIONAL[name] for name in used]
            + [_LATER_STAGES.get(stage.kind, 1) for stage in model.stages]
        ),
        **own,
        "legend": json.loads(model.legend.to_json()),
        "stages": [described(stage, f"stage{index}") for index, stage in enumerate(model.stages)],
    }
    if sum(array.nbytes for array in arrays.values()) > MAX_MODEL_BYTES - MAX_MODEL_HEADER_BYTES:
        raise LandlearnError(
            f"The model is larger than the limit of {MAX_MODEL_BYTES >> 30} GB. Use fewer "
            "samples or trees, or a larger `min_leaf`."
        )
    with (
        writing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_HEADER, "w") as member:
            member.write(
                json.dumps(header, indent=1, allow_nan=False, default=np.generic.item).encode()
            )
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(_Cancellable(member, job), array, allow_pickle=False)


def load_model(model: ModelLike, job: Job | None = None) -> Model:
    """Read a model file, checking every shape and index in it.

    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class")
    >>> core.save_model(core.train(table, "naive_bayes").model, "model.landlearn")
    >>> core.load_model("model.landlearn").settings["estimator"]
    'naive_bayes'
    """
    if isinstance(model, Model):
        return model
    path = Path(model)
    if not path.is_file():
        raise LandlearnError(f"There is no model file at {path}. Choose a .{MODEL_EXTENSION} file.")
    with outputs([path]):
        try:
            with zipfile.ZipFile(path) as archive:
                return _read(archive, path.name, job)
        except _DAMAGE as error:
            raise LandlearnError(
                f"'{path.name}' is damaged or is not a Landlearn model ({str(error)[:200]}). Train "
                "the model again. Pickles and other programs' models are never opened."
            ) from error


def _read(archive: zipfile.ZipFile, name: str, job: Job | None) -> Model:
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    if size > MAX_MODEL_BYTES or archive.getinfo(_HEADER).file_size > MAX_MODEL_HEADER_BYTES:
        raise LandlearnError(
            f"'{name}' would unpack to {size >> 20:,} MB, past the limits for a model "
            f"({MAX_MODEL_BYTES >> 30} GB, and {MAX_MODEL_HEADER_BYTES >> 20} MB of header). "
            "Landlearn did not write it: train the model again."
        )
    # Other methods unpack a whole block at once, whatever size the archive declares.
    plain = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    require(all(member.compress_type in plain for member in members), "deflated members")
    with archive.open(_HEADER) as member:
        header = json.loads(member.read(MAX_MODEL_HEADER_BYTES))
    require(header.pop("format") == MODEL_EXTENSION, "a Landlearn header")
    version = header.pop("version")
    require(type(version) is int and version > 0, "a format version")
    if version > FORMAT_VERSION:
        raise LandlearnError(
            f"'{name}' has format version {version}, from a newer Landlearn; this one reads up "
            f"to version {FORMAT_VERSION}. Update the plugin."
        )
    header["recipe"] = FeatureRecipe.from_json(header.get("recipe", {}))
    for part in _PARTS.keys() & header.keys():
        header[part] = _build(_PARTS[part], header[part], archive, part, job)
    header["target_type"] = as_target_type(Legend.from_json(json.dumps(header.pop("legend"))))
    header["stages"] = _stages(header["stages"], archive, "stage", job)
    model: Model = _build(Model, header, archive, "model", job)
    return model


def _stages(
    described: list[dict[str, Any]], archive: zipfile.ZipFile, prefix: str, job: Job | None
) -> tuple[Stage, ...]:
    """The stages, or the members of one, whose folders are numbered after `prefix`."""
    require(len(described) <= _MOST_STAGES, "only a few stages")
    stages = []
    for index, scalars in enumerate(described):
        kind, folder = STAGES[scalars.pop("kind")], f"{prefix}{index}"
        if kind is Average:
            scalars["members"] = _stages(scalars["members"], archive, f"{folder}/member", job)
        stages.append(_build(kind, scalars, archive, folder, job))
    return tuple(stages)


def _build(
    kind: type, scalars: Mapping[str, Any], archive: zipfile.ZipFile, folder: str, job: Job | None
) -> Any:
    """Make a dataclass, whose fields are arrays in `folder` unless the header gives them."""
    arrays = {}
    for name in (field.name for field in fields(kind) if field.name not in scalars):
        if kind is Model and name in _OPTIONAL and f"{folder}/{name}.npy" not in archive.namelist():
            continue
        entry = archive.getinfo(f"{folder}/{name}.npy")
        with archive.open(entry) as member:
            # NumPy sets memory aside for whatever shape is declared.
            require(_declared_bytes(member) == entry.file_size, "arrays as long as they declare")
            member.seek(0)
            arrays[name] = np.lib.format.read_array(_Cancellable(member, job), allow_pickle=False)
    return kind(**scalars, **arrays)


def _declared_bytes(member: IO[bytes]) -> int:
    require(np.lib.format.read_magic(member) == (1, 0), "plain arrays")
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return member.tell() + math.prod(shape) * dtype.itemsize


class _Cancellable:
    """A member of the archive that checks for a cancel between the blocks that NumPy moves."""

    def __init__(self, member: IO[bytes], job: Job | None) -> None:
        self._member, self._job = member, job or Job()

    def read(self, size: int = -1) -> bytes:
        self._job.check()
        return self._member.read(size)

    def write(self, block: bytes) -> int:
        self._job.check()
        return self._member.write(block)
