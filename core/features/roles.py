"""Which band a name means: its own name, its file's, or a role such as `nir` or `dem`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from math import isfinite

from osgeo import gdal

from ..rasters.features import Band, Feature, Kind
from ..runtime.errors import LandlearnError, listing
from ..runtime.text import folded, split_names
from ..scenes.spectral import WAVELENGTHS, common_name, common_names

DEM = "dem"
_HEIGHTS = re.compile(r"(.*[\W_])?(dem|dtm|dsm|srtm|elev|elevation|altitude)([\W_]\d+m?)*")
# What may follow a band's name and leave it the same band: a date, a size, a typical value.
_SUFFIX = re.compile(
    r"([\W_]+(\d+(m|nm)?|nm|band|b\d+|reflectance|median|mean|medoid|best_pixel|p\d+|[qm]\d+))*\W*"
)
_OTHER_BAND = re.compile(r"nd_.*|.*(infra|far|deep)[\W_]*")
_NANOMETRES = re.compile(r"|nm|nanomet.*|[uµμ]m|micro.*|unknown")
_LONGEST_NAME = 200

type _Roles = dict[str, list[Feature]]


class BandFinder:
    """Finds bands by name or role. `scale` and `offset` are those that `band_roles` gives.

    A role comes from `band_roles`, or else from the first to tell of names, wavelengths and colour
    tags. `excluded` bands are no features, but can be named.
    """

    def __init__(
        self, bands: Sequence[Feature], excluded: Sequence[Feature], band_roles: str
    ) -> None:
        self._features, self._excluded, self.bands = bands, excluded, (*bands, *excluded)
        self._by_name = {folded(band.name): band for band in self.bands}
        self.scale: float | None = None
        self.offset: float | None = None
        self._given: dict[str, Feature] = {}
        for entry in split_names(band_roles):
            self._assign(entry)

    @property
    def choices(self) -> str:
        """The bands, for a message."""
        return listing((band.name for band in self.bands), 40)

    def is_name(self, name: str) -> bool:
        """Whether a band has exactly this name."""
        return folded(name) in self._by_name

    def find(self, name: str) -> list[Feature]:
        """The bands that a name may mean."""
        role = _role(name)
        if role in self._given and not _is_numbered(name):
            return [self._given[role]]
        return self._named(name) or (
            self.with_role(role) if role and not _is_numbered(name) else []
        )

    def with_role(self, role: str) -> list[Feature]:
        """The bands that may have a role. Of a composite's statistics, that is the median."""
        if role in self._given:
            return [self._given[role]]
        for roles in self._evidence:
            if found := [b for b in roles().get(role, []) if b not in self._given.values()]:
                found = [band for band in found if band in self._features] or found
                medians = [band for band in found if folded(band.name).endswith("_median")]
                if len(medians) == 1 and not any(isinstance(band, Band) for band in found):
                    return medians
                return found
        return self.with_role("nir08") if role == "nir" else []

    def is_spectral(self, band: Feature) -> bool:
        """Whether a band has a role other than that of heights."""
        return any(band in self.with_role(role) for role in WAVELENGTHS)

    def _named(self, name: str) -> list[Feature]:
        key = folded(name)
        if key in self._by_name:
            return [self._by_name[key]]
        found = [band for band in self.bands if key in map(folded, band.aliases)]
        return found or [band for band in self.bands if key == folded(_stem(band))]

    def _assign(self, entry: str) -> None:
        key, _, value = (part.strip() for part in entry.partition("="))
        role = folded(key) if folded(key) in ("scale", "offset") else _role(key)
        if not (role and value) or _is_numbered(key):
            raise LandlearnError(
                f"`band_roles` cannot hold '{entry}'. Write it as red=3; nir=4, with a band's "
                f"number or name for any of: {listing((*WAVELENGTHS, DEM))}."
            )
        if role in self._given or (role in ("scale", "offset") and getattr(self, role) is not None):
            raise LandlearnError(f"`band_roles` sets {role} twice. Keep one.")
        if role in ("scale", "offset"):
            number = _number(value)
            if number is None or (role == "scale" and number <= 0):
                raise LandlearnError(
                    f"`band_roles` cannot hold '{entry}'. Give the numbers that turn values into "
                    "reflectance, such as scale=0.0001; offset=-0.1."
                )
            setattr(self, role, number)
            return
        found = self._named(value) or self._numbered(value)
        if len(found) != 1:
            raise LandlearnError(
                f"`band_roles`: {'several bands fit' if found else 'no band fits'} '{entry}'. "
                f"Give the name of one of: {self.choices}."
            )
        if other := next((own for own, band in self._given.items() if band is found[0]), None):
            raise LandlearnError(
                f"`band_roles` makes {found[0].name} both {other} and {role}. Name two bands."
            )
        self._given[role] = found[0]

    def _numbered(self, text: str) -> list[Feature]:
        """Bands count through all the rasters. Once some are left out, only a file's are clear."""
        if not self._excluded:
            return [band for place, band in enumerate(self.bands, 1) if str(place) == text]
        first = next(iter(self._files), [])
        return [band for band in first if len(first) > 1 and str(band.number) == text]

    @cached_property
    def _files(self) -> list[list[Band]]:
        files: dict[object, list[Band]] = {}
        for band in self.bands:
            if isinstance(band, Band):
                files.setdefault(band.image, []).append(band)
        return [*files.values()]

    @property
    def _evidence(self) -> list[Callable[[], _Roles]]:
        return [lambda: self._by_names, lambda: self._by_wavelengths, lambda: self._by_tags]

    @cached_property
    def _by_names(self) -> _Roles:
        # A number means what the other bands of its file say, or the other files of one band.
        groups: dict[object, list[Feature]] = {}
        for band in self.bands:
            if band.kind != Kind.CATEGORICAL:
                file = band.image if isinstance(band, Band) and not _stem(band) else None
                groups.setdefault(file, []).append(band)
        roles: _Roles = {}
        for image, bands in groups.items():
            file_name = getattr(image, "name", "")
            by_name = common_names([_numbered_part(band.name) for band in bands], file_name)
            by_stem = common_names([_stem(band) for band in bands])
            for band, *numbered in zip(bands, by_name, by_stem, strict=True):
                words = map(_role_in, (band.name, *band.aliases[:1], _stem(band)))
                if role := next(filter(None, (*words, *numbered)), None):
                    roles.setdefault(role, []).append(band)
        return roles

    @cached_property
    def _by_wavelengths(self) -> _Roles:
        known = {band: nm for file in self._files for band, nm in _wavelengths(file).items()}
        roles: _Roles = {}
        for role, (low, usual, high) in WAVELENGTHS.items():
            gaps = {band: abs(nm - usual) for band, nm in known.items() if low <= nm <= high}
            # Each file offers its nearest bands, so that two dates or sensors are not mixed.
            for file in self._files:
                nearest = min((gaps[band] for band in file if band in gaps), default=None)
                if nearest is not None:
                    roles.setdefault(role, []).extend(b for b in file if gaps.get(b) == nearest)
        return roles

    @cached_property
    def _by_tags(self) -> _Roles:
        told = {band: role for role, bands in self._by_names.items() for band in bands}
        told |= {band: role for role, band in self._given.items()}
        roles: _Roles = {}
        for file in self._files:
            tags = _colour_tags(file)
            # Tags that contradict anything else are those of a false-colour picture, or defaults.
            if all(told.get(band, role) == role for band, role in tags.items()) and not (
                _wavelengths(file)
                or any(self._given.get(role, band) is not band for band, role in tags.items())
            ):
                for band, role in tags.items():
                    roles.setdefault(role, []).append(band)
        return roles


def _role(name: str) -> str | None:
    return DEM if folded(name) in (DEM, "elevation") else common_name(name)


def _is_numbered(name: str) -> bool:
    """Whether a name gives a band's number, which is a role only among the other numbers."""
    return bool(re.search(r"(?<![a-z\d])b\d", folded(name)))


def _role_in(name: str) -> str | None:
    """The role that a word of the name gives, as in B4_nir, 20020416_red and red_median."""
    key = folded(name)[-_LONGEST_NAME:]
    if _HEIGHTS.fullmatch(key):
        return DEM
    words = [*re.finditer(r"[^\W_]+", key)]
    for count in (3, 2, 1):
        for first, last in zip(words, words[count - 1 :], strict=False):
            part = key[first.start() : last.end()]
            if (
                not _is_numbered(part)
                and (role := common_name(part))
                and _SUFFIX.fullmatch(key, last.end())
                and not _OTHER_BAND.fullmatch(key[: first.start()])
            ):
                return role
    return None


def _numbered_part(name: str) -> str:
    """The name up to its band number, if what follows leaves it the same band."""
    key = folded(name)
    found = re.match(r"(?!nd_)(.*[\W_])?b(8a|\d+)", key)
    return found[0] if found and _SUFFIX.fullmatch(key, found.end()) else ""


def _stem(band: Feature) -> str:
    """The name of a band's file, if it is the only band there."""
    return band.image.location[-1] if isinstance(band, Band) and len(band.image.bands) == 1 else ""


def _number(text: str) -> float | None:
    try:
        return number if isfinite(number := float(text)) else None
    except ValueError:
        return None


def _wavelengths(file: Sequence[Band]) -> dict[Band, float]:
    """The centres in nanometres that the file states, as GDAL, ENVI or STAC write them."""
    found = {}
    with file[0].source.dataset() as dataset:
        for band in file:
            stored = dataset.GetRasterBand(band.number)
            items = (stored.GetMetadata("IMAGERY") or {}) | (stored.GetMetadata() or {})
            items = {folded(str(key)): folded(str(value)) for key, value in items.items()}
            keys = "wavelength", "central_wavelength_um", "center_wavelength", "central_wavelength"
            centre = next(filter(None, (_number(items.get(key, "")) for key in keys)), None)
            unit = items.get("wavelength_units", items.get("wavelength_unit", ""))
            if centre and _NANOMETRES.fullmatch(unit) and not band.info.defect:
                found[band] = centre * 1000 if centre < 100 else centre
    return found


def _colour_tags(file: Sequence[Band]) -> dict[Band, str]:
    with file[0].source.dataset() as dataset:
        tags = [dataset.GetRasterBand(band.number).GetColorInterpretation() for band in file]
    roles = (common_name(gdal.GetColorInterpretationName(tag) or "") for tag in tags)
    return {band: role for band, role in zip(file, roles, strict=True) if role}
