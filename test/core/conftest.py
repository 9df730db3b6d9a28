"""GDAL's wheel for Windows has few drivers. A test that cannot build its input there is skipped."""

import os
import re

import pytest

NO_DRIVER = re.compile(r"driver `\w+' not recognised|Unable to find driver|Cannot guess driver")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if os.name == "nt" and NO_DRIVER.search(str(error)):
            pytest.skip("this GDAL lacks a driver")
        raise
