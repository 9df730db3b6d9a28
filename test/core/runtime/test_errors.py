"""Messages hold no credentials."""

import traceback

import pytest

from landlearn.core.runtime.errors import LandlearnError, without_credentials
from landlearn.core.runtime.spatial import gdal_errors


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://example.org/a.tif?sig=x%3D&se=12:00", "https://example.org/a.tif"),
        ("ftp://me:p@ss@example.org/a.tif", "ftp://example.org/a.tif"),
        ("`/vsicurl/http://example.org/a?k=1.2' is bad", "`/vsicurl/http://example.org/a' is bad"),
        ("http://example.org/a?k=1: no. Why?", "http://example.org/a: no. Why?"),
        ('NETCDF:"http://example.org/a.nc?k=1":rain', 'NETCDF:"http://example.org/a.nc":rain'),
        ("/vsicurl?cookie=k&url=http%3A%2F%2Fexample.org", "/vsicurl"),
        ("PG:dbname=a password='b c' table=d", "PG:dbname=a password=... table=d"),
        ("/data/me@home/scene?.tif", "/data/me@home/scene?.tif"),
    ],
)
def test_only_credentials_are_removed(text, expected):
    assert without_credentials(text) == expected


def test_the_traceback_of_a_gdal_error_holds_no_credentials():
    url = "https://me:secret@example.org/a.tif?sig=secret"
    with pytest.raises(LandlearnError) as caught, gdal_errors(f"{url} cannot be read"):
        raise RuntimeError(f"{url}: no such file")
    assert str(caught.value).startswith("https://example.org/a.tif cannot be read")
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_the_query_of_a_file_that_gdal_cites_by_name_is_removed():
    message = "cut.tif?sv=1&sig=SECRET, band 1: IReadBlock failed"
    assert without_credentials(message) == "cut.tif, band 1: IReadBlock failed"
