"""Every known product, and which of them a file's name belongs to."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from ...runtime.errors import LandlearnError
from ..dates import has_date, read_dates
from . import hls, landsat, sentinel2, stacks
from .files import IMAGES
from .product import Download, Product

PRODUCTS = (*landsat.PRODUCTS, *hls.PRODUCTS, *stacks.PRODUCTS, *sentinel2.PRODUCTS)

_PATTERNS = [(own, re.compile(text, re.IGNORECASE)) for own in PRODUCTS for text in own.patterns]
_RENAMED = re.compile(sentinel2.RENAMED.patterns[0], re.IGNORECASE)
_INNER_FOLDERS = re.compile(r"(/GRANULE/[^/]+/(IMG|QI)_DATA|/IMG_DATA)?(/R[126]0m)?$")
_METADATA = (".txt", ".xml", ".json")
_AFTER_OTHER_NUMBERS = re.compile(r"(?:L[COTE]0\d_L\w{3}_\d{6}_|S2._OPER_\w+_V)(\d{8})")
_PRODUCT_FOLDER = re.compile(
    r"S2[A-D]_(MSIL\w\w_\d{8}T|T?\d\d?[A-Z]{3}_\d{8}|\w{4}_PRD_MSIL)|.*\.SAFE$"
    r"|L[COTE]0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_(\d{8}_)?02_|HLS\.[LS]30\.T"
)


class Member(NamedTuple):
    """A file of a product. Those with the same `key` are of one scene."""

    product: Product
    key: tuple[object, ...]
    folder: str
    part: str
    fields: dict[str, str]

    @property
    def is_renamed(self) -> bool:
        """Whether a user has named it, and may then have changed its numbers too."""
        return "id" not in self.fields or "before" in self.fields or "after" in self.fields

    def download(self) -> Download:
        """An empty download of its scene."""
        fields = dict(self.fields)
        day, moment = _date(fields.get("date", "")), None
        if day and "time" in fields:
            with suppress(ValueError):
                moment = datetime.strptime(f"{day} {fields['time']}", "%Y-%m-%d %H%M%S")
        own = f"{fields.get('before', '')}{fields.get('id', '')}{fields.get('after', '')}"
        name = own.strip("_. -") or posixpath.basename(self.folder)
        if "id" not in fields:
            day = date_in_path(f"{self.folder}/{own}")
        return Download(self.product, name, self.folder, day, fields, moment=moment)


def recognise(path: str) -> Member | None:
    """The product and the part that a file's name, or that and its folder's, tell."""
    parent, name = posixpath.split(path)
    stem, ending = posixpath.splitext(name)
    if ending.lower() not in (_METADATA if stem.endswith("_MTL") else IMAGES):
        return None
    if is_mask(name):
        return None
    folder = product_folder(parent)
    for text in (stem, f"{posixpath.basename(folder)}_{stem}"):
        for product, pattern in _PATTERNS if re.search(r"\d{7}|-\d\d-", text) else ():
            if found := pattern.fullmatch(text):
                member = _member(product, found, folder)
                if text is stem or "after" not in member.fields:
                    return member
    found = _RENAMED.fullmatch(stem)
    return _member(sentinel2.RENAMED, found, folder) if found else None


def is_mask(name: str) -> bool:
    """Whether a file is one of Sentinel-2's masks, whose names hold those of bands."""
    return name.startswith("MSK_") or "_OPER_MSK_" in name


def product_folder(folder: str) -> str:
    """The folder itself, or the SAFE folder that it is part of."""
    return _INNER_FOLDERS.sub("", folder, count=1) if folder.endswith(("m", "DATA")) else folder


def is_named_as_product(path: str) -> bool:
    """Whether a folder or an archive has a product's name."""
    return bool(_PRODUCT_FOLDER.match(posixpath.basename(path)))


def date_in_name(path: str) -> date | None:
    """The date in a file's name, or else in that of the product that it lies in."""
    name, *folders = reversed(path.split("/"))
    return _first_date([name, *filter(is_named_as_product, folders)])


def date_in_path(path: str) -> date | None:
    """The date in a file's name, or else in that of the nearest of its folders that has one."""
    return _first_date(path.split("/")[:-5:-1])


def _first_date(names: list[str]) -> date | None:
    """None also if it can be read two ways: that is left to the series, whose names may tell."""
    for name in names:
        if named := _AFTER_OTHER_NUMBERS.match(name):
            return _date(named[1])
        if has_date(name):
            with suppress(LandlearnError):
                return next((own.date for own in read_dates([name], [""]) if own), None)
            break
    return None


def _member(product: Product, found: re.Match[str], folder: str) -> Member:
    fields = {key: value for key, value in found.groupdict().items() if value is not None}
    if not fields.get("before"):
        fields.pop("before", None)
    word = fields.pop("part").upper()
    # The loose files of both levels of Sentinel-2 differ only in naming their resolution.
    is_sized = "metres" in fields and "level" not in fields and "id" in fields
    key = product, folder, is_sized, *(fields.get(own) for own in ("before", "id", "after"))
    return Member(product, key, folder, product.spellings.get(word, word), fields)


def _date(text: str) -> date | None:
    digits = text.replace("-", "")
    with suppress(ValueError):
        return datetime.strptime(digits, "%Y%j" if len(digits) == 7 else "%Y%m%d").date()
    return None
